"""Starts or stops a remote cache and executor on loopback: BuildGrid, with BuildBox workers.

Any user of this machine can run commands on it. Stopping it deletes what it has cached.
"""

import argparse

from dev.cluster.supervisor import Cluster
from verlforge.core.host.settings import load_settings
from verlforge.oci.built import BuiltImage

_DEFAULT_PORT = 50051  # As in .bazelrc.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("start", "stop"))
    parser.add_argument(
        "--workers", type=int, default=2, help="each runs one action at a time; default 2"
    )
    parser.add_argument("--port", type=int, default=_DEFAULT_PORT, help=f"default {_DEFAULT_PORT}")


def run(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.port < 1 << 16:
        arguments.usage_error("--port must be from 1 to 65535")
    if arguments.workers < 0:
        arguments.usage_error("--workers must be 0, for a cache alone, or more")
    cluster = Cluster(load_settings(), arguments.port)
    if arguments.action == "stop":
        print("Stopped." if cluster.stop() else f"No cluster runs at {cluster.url}.")
        return 0
    if not cluster.start(BuiltImage.load(arguments.image), arguments.workers):
        return 1
    print(f"Serving {cluster.url} with {arguments.workers} workers. Logs: {cluster.folder}")
    print(f"  as a cache:     --config=ci --remote_cache={cluster.url}")
    if arguments.workers:
        print(f"  as an executor: --config=remote --remote_executor={cluster.url}")
    return 0
