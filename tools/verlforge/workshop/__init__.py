"""The commands that open a native package's build by hand."""
