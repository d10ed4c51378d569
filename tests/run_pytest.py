"""Connects pytest to Bazel's test protocol."""

import os
import sys

import pytest

if __name__ == "__main__":
    arguments = ["-p", "support.plugin", f"--junitxml={os.environ['XML_OUTPUT_FILE']}"]
    arguments.append(f"--basetemp={os.environ['TEST_TMPDIR']}/t")
    if selected := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        arguments += ["-k", selected]
    sys.dont_write_bytecode = True
    sys.exit(pytest.main([*arguments, *sys.argv[1:]]))
