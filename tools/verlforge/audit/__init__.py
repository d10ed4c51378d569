"""Finds what would make an image fail on a cluster, with no GPU."""
