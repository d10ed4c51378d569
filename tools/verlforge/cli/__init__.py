"""The commands under //tools."""
