"""Builds wheels from source inside a root."""
