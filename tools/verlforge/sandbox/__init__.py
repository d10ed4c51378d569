"""Unpacked packages, mounted by bubblewrap as a machine of their own."""
