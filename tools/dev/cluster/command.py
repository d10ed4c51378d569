"""Starts or stops a remote cache and executor on loopback: BuildGrid, with BuildBox workers.

Any user of this machine can run commands on it. Stopping it deletes what it has cached.
"""

import argparse
import sys

from dev.cluster.supervisor import Cluster
from verlforge.core.errors import run_main
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage

_DEFAULT_PORT = 50051  # As in .bazelrc.


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bazel run //tools:cluster --", description=__doc__)
    parser.add_argument("action", choices=("start", "stop"))
    parser.add_argument(
        "--workers", type=int, default=2, help="each runs one action at a time; default 2"
    )
    parser.add_argument("--port", type=int, default=_DEFAULT_PORT, help=f"default {_DEFAULT_PORT}")
    arguments = parser.parse_args(sys.argv[2:])
    if not 0 < arguments.port < 1 << 16:
        parser.error("--port must be from 1 to 65535")
    if arguments.workers < 0:
        parser.error("--workers must be 0, for a cache alone, or more")
    return arguments


def main() -> int:
    arguments = _arguments()
    cluster = Cluster(load_settings(), arguments.port)
    if arguments.action == "stop":
        print("Stopped." if cluster.stop() else f"No cluster runs at {cluster.address}.")
        return 0
    if not cluster.start(BuiltImage.load(sys.argv[1]), arguments.workers):
        return 1
    print(f"Serving {cluster.address} with {arguments.workers} workers. Logs: {cluster.folder}")
    print(f"  as a cache:     --config=ci --remote_cache={cluster.address}")
    if arguments.workers:
        print(f"  as an executor: --config=remote --remote_executor={cluster.address}")
    return 0


if __name__ == "__main__":
    run_main(main)
