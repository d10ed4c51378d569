"""Trains in the image with the team's own reward package."""

import json
import subprocess


def test_grpo_uses_our_reward(tmp_path):
    reward = "reward.custom_reward_function.path=pkg://team_rewards"
    subprocess.run(["verl-cpu-grpo", "--steps=2", f"--output={tmp_path}", reward], check=True)
    lines = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    steps = [line["data"] for line in lines if "critic/score/min" in line["data"]]
    assert len(steps) == 2
    # The built-in reward is never negative.
    assert -1 <= steps[0]["critic/score/min"] < 0
    assert steps[0]["actor/grad_norm"] > 0
