"""Installs the locked tools. Starts on the machine's own Python, 3.9 or later."""
