"""Runs the commands of a stack's `run`, and packs what each one changes into a layer."""
