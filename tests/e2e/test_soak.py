"""Over 200 faults in locking, downloading, building and pushing. soak/faults.py has the list.

VERLFORGE_TEST_SEED chooses the faults. VERLFORGE_SOAK_ONLY is a pattern, such as "push kill".
"""

import collections
import json
import os
import subprocess
import sys

from verlforge.core.files import remove_tree
from verlforge.sandbox.sandbox import BUBBLEWRAP

DISK_BYTES = 5 << 30


def test_each_fault_ends_well_and_the_next_run_recovers(tmp_path, capsys):
    seed, only = (
        os.environ.get("VERLFORGE_TEST_SEED", "0"),
        os.environ.get("VERLFORGE_SOAK_ONLY", ""),
    )
    (disk := tmp_path / "disk").mkdir()
    small = [BUBBLEWRAP, "--dev-bind", "/", "/", "--size", str(DISK_BYTES), "--tmpfs", disk]
    command = [*small, sys.executable, "-m", "e2e.soak", disk, tmp_path / "twin", seed, only]
    results = []
    try:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as soak:
            for line in soak.stdout:
                results.append(json.loads(line))
                print(line, end="", flush=True)
    finally:
        remove_tree(tmp_path / "twin")
    counts = collections.Counter((*each["round"].split()[:2], each["outcome"]) for each in results)
    with capsys.disabled():
        for key, count in sorted(counts.items()):
            print(f"{' '.join(key)}: {count}")
    assert soak.returncode == 0 and len(results) >= (1 if only else 200)
    assert [f"{each['round']}: {each['problem']}" for each in results if each["problem"]] == []
