"""GRPO learns with other seeds than the default one too. Runs inside the image."""

import re
import subprocess
from statistics import mean

import pytest


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_grpo_prints_a_rising_reward(seed):
    printed = subprocess.check_output(["verl-cpu-grpo", f"--seed={seed}"], text=True)
    print(printed)
    rewards = [float(text) for text in re.findall(r"(?m)^step +\d+ +reward +(\S+)", printed)]
    assert len(rewards) == 8
    assert mean(rewards[-3:]) > max(0.7, rewards[0] + 0.35)
