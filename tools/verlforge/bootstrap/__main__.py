"""Installs one group of tools and prints its folder, for a repository rule."""

import sys

from verlforge.bootstrap.install import installed
from verlforge.errors import run_main


def main() -> None:
    print(installed(sys.argv[1]))


if __name__ == "__main__":
    run_main(main)
