"""Declares a target that runs one subcommand of verlforge's command line."""

load(":python.bzl", "py_binary")

visibility("//...")

def command(name, subcommand, files = {}, options = [], data = [], library = "cli", **kwargs):
    """Declares the command.

    Args:
      name: the target's name.
      subcommand: what it runs. With None, the user chooses.
      files: the options that name a built file, each with the file's label.
      options: further options of the command line itself.
      data: the targets that `options` name.
      library: the library of //tools/verlforge that has the subcommand's code.
      **kwargs: passed to py_binary.
    """
    options = options + ["--{}=$(rootpath {})".format(option, label) for option, label in files.items()]
    py_binary(
        name = name,
        data = files.values() + data,
        fixed_args = options + (["--target=//{}:{}".format(native.package_name(), name), subcommand] if subcommand else []),
        module = "verlforge.cli",
        deps = [Label("//tools/verlforge:" + library)],
        **kwargs
    )
