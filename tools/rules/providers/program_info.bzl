"""Defines ProgramInfo."""

visibility("//...")

ProgramInfo = provider(
    doc = "A Python program that actions run, copied to a path that is the same in every workspace.",
    fields = {
        "arguments": "The interpreter's arguments, which name the module to run.",
        "env": "The environment that the interpreter needs.",
        "files": "The folders of the interpreter and of the code, which are an action's inputs.",
        "interpreter": "The path of Python.",
        "worker": "Its name in Bazel's flags if it can be a persistent worker, and otherwise empty.",
    },
)
