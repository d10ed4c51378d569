"""Runs verl's tests inside an image."""
