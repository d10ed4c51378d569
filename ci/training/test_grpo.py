"""verl's GRPO really teaches the image's model. Runs inside the image."""

import json
import subprocess
import sys
from statistics import mean

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from verl_cpu_grpo import task
from verl_cpu_grpo.settings import MODEL

STEPS, RESUMED_TO = 5, 6


def train(folder, *arguments):
    """Returns the metrics of each step, by its number."""
    subprocess.run(["verl-cpu-grpo", f"--output={folder}", *arguments], check=True)
    rows = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows] == list(range(1, len(rows) + 1))
    return {row["step"]: row["data"] for row in rows}


def rewards(metrics):
    return [step["critic/score/mean"] for step in metrics.values()]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("grpo, é")


@pytest.fixture(scope="module")
def trained(output):
    return train(output, f"--steps={STEPS}")


@pytest.fixture(scope="module")
def resumed(output, trained):
    return train(output, f"--steps={RESUMED_TO}")


def test_grpo_raises_the_reward(trained):
    first, *_, fourth, fifth = rewards(trained)
    assert first < 0.4
    assert mean([fourth, fifth]) > 0.65


def test_grpo_with_a_learning_rate_of_0_does_not(trained, tmp_path):
    frozen = ["actor_rollout_ref.actor.optim.lr=0", "trainer.save_freq=-1"]
    curve = rewards(train(tmp_path, f"--steps={STEPS}", *frozen))
    assert curve[0] == rewards(trained)[0]  # One seed gives the same responses.
    assert mean(curve[-2:]) < 0.4


def test_grpo_rollouts_have_the_actors_log_probabilities_after_each_update(resumed):
    # A rollout engine that missed an update would differ by more than 0.1.
    assert len(resumed) == RESUMED_TO
    for step in resumed.values():
        assert step["training/rollout_probs_diff_max"] < 1e-3
        assert abs(step["rollout_corr/kl"]) < 1e-3
    assert resumed[1]["actor/grad_norm"] > 0


def test_grpo_resumes_from_its_checkpoint(trained, resumed, output):
    assert {step: resumed[step] for step in trained} == trained
    assert resumed[RESUMED_TO]["critic/score/mean"] > 0.6
    saved = output / f"global_step_{RESUMED_TO}/actor/optim_world_size_1_rank_0.pt"
    optimizer = torch.load(saved, weights_only=False, mmap=True)
    assert {int(state["step"]) for state in optimizer["state"].values()} == {RESUMED_TO}


def score_on_unseen_words(folder, scratch):
    task.write_data(scratch / "seen", scratch / "unseen")
    rows = [json.loads(line) for line in (scratch / "unseen").read_text().splitlines()]
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values())
    prompts = tokenizer.apply_chat_template(
        [row["prompt"] for row in rows],
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
    )
    torch.manual_seed(0)
    as_in_training = {"do_sample": True, "top_k": 0, "max_new_tokens": 4, "num_return_sequences": 4}
    tokens = model.generate(**prompts, **as_in_training)
    answers = tokenizer.batch_decode(tokens[:, prompts["input_ids"].shape[1] :], True)
    words = [row["reward_model"]["ground_truth"] for row in rows for _ in range(4)]
    return mean(map(task.compute_score, answers, words))


def test_grpo_checkpoint_merges_into_a_model_that_has_learnt_the_rule(trained, output, tmp_path):
    folders = [f"--local_dir={output}/global_step_{STEPS}/actor", f"--target_dir={tmp_path}/merged"]
    merger = [sys.executable, "-m", "verl.model_merger", "merge", "--backend=fsdp"]
    subprocess.run([*merger, *folders], check=True)
    saved = output / f"global_step_{STEPS}/actor/model_world_size_1_rank_0.pt"
    checkpoint = torch.load(saved, weights_only=False, mmap=True)
    merged = load_file(tmp_path / "merged/model.safetensors")
    assert merged.keys() >= checkpoint.keys() - {"lm_head.weight"}  # It is tied to the embedding.
    for name, weights in merged.items():
        assert torch.equal(weights, checkpoint[name].to_local().bfloat16()), name
    # That rounding to bfloat16 undoes much of so short a training.
    before, after = (score_on_unseen_words(f, tmp_path) for f in (MODEL, tmp_path / "merged"))
    print("score on unseen words:", before, after)
    assert after > before + 0.1
