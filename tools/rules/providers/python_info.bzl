"""Defines PythonInfo."""

visibility("//...")

PythonInfo = provider(
    doc = "Python code together with the code that it imports.",
    fields = {
        "files": "A depset of all source and data files.",
        "imports": "A depset of the folders to import from. Each is a pair of its path and its short path.",
    },
)
