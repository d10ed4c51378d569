"""Writes a first stack from a Dockerfile, an image or the output of `pip freeze`."""
