"""Keeps the content of the files in `build.pass_through` out of the keys of costly actions."""
