"""Installs one group of tools and prints its folder, for a repository rule."""

import sys

from verlforge.core.errors import run_main
from verlforge.download.toolchain.install import installed


def main() -> None:
    print(installed(sys.argv[1]))


if __name__ == "__main__":
    run_main(main)
