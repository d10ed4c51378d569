"""Turns a stack into a lock with apt, rattler and uv."""
