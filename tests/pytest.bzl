"""Runs files of tests with pytest."""

load("//tools/rules:python.bzl", "py_test")

def pytest_test(name, srcs = [], args = [], deps = [], data = [], paths = {}, size = "small", **kwargs):
    """A py_test with per-case results and `--test_filter`.

    Args:
      name: the target's name.
      srcs: the test files. The default is the name with `.py` added.
      args: further arguments for pytest.
      deps: what it imports besides pytest, hypothesis and tests/support.
      data: what it reads.
      paths: further data, each under the environment variable that gets its paths.
      size: as for any test.
      **kwargs: passed to py_test.
    """
    srcs = srcs or [name + ".py"]
    py_test(
        name = name,
        module = "run_pytest",
        fixed_args = ["$(rootpath {})".format(src) for src in srcs] + args,
        data = srcs + ["//:pyproject.toml"] + data + paths.values(),
        env = {variable: "$(rootpaths {})".format(label) for variable, label in paths.items()},
        deps = deps + ["//tests:support"],
        size = size,
        **kwargs
    )

# buildifier: disable=unnamed-macro
def check_every_file_is_run():
    """Fails if a test file of this package belongs to none of the targets above the call."""
    used = [label for target in native.existing_rules().values() for label in target.get("data", [])]
    for file in native.glob(["**/test_*.py"], exclude = ["released/**"]):
        if ":" + file not in used:
            fail("no target runs tests/{}. Add one to tests/BUILD.bazel.".format(file))
