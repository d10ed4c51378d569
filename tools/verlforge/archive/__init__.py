"""Reads packages as streams of the files that they install."""
