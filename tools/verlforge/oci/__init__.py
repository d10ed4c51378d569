"""Assembles layers into an image, and runs, loads or pushes it."""
