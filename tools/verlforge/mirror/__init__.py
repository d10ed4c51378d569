"""Exports what builds need into a mirror folder."""
