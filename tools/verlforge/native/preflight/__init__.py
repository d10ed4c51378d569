"""Finds the faults of a native build that show without compiling."""
