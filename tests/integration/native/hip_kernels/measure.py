"""Runs a command in a root, and ends its error output with a line of JSON about what it cost."""

import csv
import json
import os
import resource
import subprocess
import sys
import tempfile

with tempfile.NamedTemporaryFile("r") as log:
    # clang's driver then logs each program that it starts: the name, output, and CPU microseconds.
    env = {**os.environ, "CC_PRINT_PROC_STAT": "1", "CC_PRINT_PROC_STAT_FILE": log.name}
    status = subprocess.call(sys.argv[1:], env=env)
    jobs = [(output, int(time) / 1e6) for _, output, time, *_ in csv.reader(log)]
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
cost = {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_gb": usage.ru_maxrss / 2**20, "jobs": jobs}
print(f"\n{json.dumps(cost)}", file=sys.stderr)
sys.exit(status)
