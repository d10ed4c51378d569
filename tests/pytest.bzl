"""Runs one file of tests with pytest."""

load("@rules_python//python:defs.bzl", "py_test")

def pytest_test(name, src, args = [], deps = [], data = [], paths = {}, size = "small", **kwargs):
    """A py_test with per-case results and `--test_filter`.

    Args:
      name: the target's name.
      src: the test file.
      args: further arguments for pytest.
      deps: what it imports besides pytest, hypothesis and tests/support.
      data: what it reads.
      paths: further data, each under the environment variable that gets its paths.
      size: as for any test.
      **kwargs: passed to py_test.
    """
    py_test(
        name = name,
        srcs = [src, "//tests:run_pytest.py"],
        main = "//tests:run_pytest.py",
        args = ["$(rootpath {})".format(src)] + args,
        data = data + paths.values() + ["//:pyproject.toml"],
        env = {variable: "$(rootpaths {})".format(label) for variable, label in paths.items()},
        deps = deps + ["//tests:support"],
        size = size,
        **kwargs
    )
