"""People can debug their own data, reward function and agent loop. Runs inside the image."""

import json
import subprocess
from pathlib import Path

import pandas
import psutil
import pytest
from verl_check.tiny_model import save_tiny_model

AGENT = """
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopOutput

class TwoTurns(AgentLoopBase):
    async def run(self, sampling_params, **row):
        prompt = self.tokenizer.encode(row["raw_prompt"][0]["content"])
        response, mask, log_probs = [], [], []
        for reply in ("<tool>", ""):
            params = {**sampling_params, "max_tokens": 3, "ignore_eos": True}
            turn = await self.server_manager.generate(
                request_id="r", prompt_ids=prompt + response, sampling_params=params
            )
            added = self.tokenizer.encode(reply)
            response += turn.token_ids + added
            mask += [1] * 3 + [0] * len(added)
            log_probs += turn.log_probs + [0.0] * len(added)
        return AgentLoopOutput(
            prompt_ids=prompt, response_ids=response, response_mask=mask,
            response_logprobs=log_probs, num_turns=4, metrics={}, extra_fields=turn.extra_fields,
        )
"""
REWARD = """
def compute_score(solution_str, ground_truth, **_):
    return ground_truth * ("<tool>" in solution_str) + ord(solution_str[0]) / 1000

def broken(ground_truth, **_):
    return 1 / (ground_truth - 7)
"""
# What a script for GPUs has.
FOR_GPUS = [
    "actor_rollout_ref.rollout.name=vllm",
    "actor_rollout_ref.rollout.tensor_model_parallel_size=2",
    "actor_rollout_ref.rollout.gpu_memory_utilization=0.6",
    "actor_rollout_ref.model.use_remove_padding=True",
    "actor_rollout_ref.model.enable_gradient_checkpointing=True",
    "actor_rollout_ref.actor.use_kl_loss=True",
    "actor_rollout_ref.ref.fsdp_config.param_offload=True",
    "trainer.n_gpus_per_node=8",
    "trainer.logger=console",
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tiny_model(Path("model"))
    Path("agent.py").write_text(AGENT)
    Path("agents.yaml").write_text("[{name: two_turns, _target_: agent.TwoTurns}]")
    Path("reward.py").write_text(REWARD)
    rows = [
        {
            "data_source": "own",
            "agent_name": "two_turns",
            "prompt": [{"role": "user", "content": "question " * length}],
            "reward_model": {"ground_truth": 7},
        }
        for length in range(1, 5)
    ]
    pandas.DataFrame(rows).to_parquet("own.parquet")
    command = ["verl-cpu-grpo", "--model=./model", "--output=out", "--steps=2"]
    command += ["data.train_files=own.parquet", "custom_reward_function.path=reward.py"]
    command += ["actor_rollout_ref.rollout.agent.agent_loop_config_path=agents.yaml"]
    return lambda *more: subprocess.run(
        [*command, *more], text=True, capture_output=True, check=False
    )


def test_grpo_runs_a_gpu_jobs_own_data_reward_and_agent_loop(run):
    done = run(*FOR_GPUS, "trainer.test_freq=2", "actor_rollout_ref.rollout.temperature=0.7")
    assert done.returncode == 0, done.stderr
    assert "replaces your actor_rollout_ref.rollout.name=vllm" in done.stderr
    assert "val-core/own/" in done.stdout
    lines = Path("out/metrics.jsonl").read_text().splitlines()
    assert len(lines) == 2
    for metrics in (json.loads(line)["data"] for line in lines):
        assert 7 < metrics["critic/score/mean"] < 7.2
        assert metrics["training/rollout_probs_diff_max"] < 1e-3
        assert "actor/kl_loss" in metrics


def test_grpo_names_the_line_of_a_reward_function_that_fails_and_leaves_nothing_running(run):
    done = run("reward.custom_reward_function.name=broken")
    assert done.returncode == 1
    assert "ZeroDivisionError: division by zero" in done.stderr
    assert "reward.py, line 6" in done.stderr
    assert "Traceback" not in done.stderr
    assert not [p for p in psutil.process_iter() if "ray" in p.name() and p.status() != "zombie"]
