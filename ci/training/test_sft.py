"""verl's SFT trainer really trains the tree's model. Runs inside the image."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from verl_cpu_sft.job import conversation

MODEL = Path.home() / "models/HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 4


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sft")
    command = ["verl-cpu-sft", f"--model={MODEL}", f"--output={folder}", f"--steps={STEPS}"]
    subprocess.run(command, check=True)
    return folder


def answer_loss(folder):
    """On a conversation that was not among the training rows."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = conversation(77)
    question = tokenizer.apply_chat_template(messages[:1], add_generation_prompt=True)
    tokens = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"]
    labels = tokens.clone()
    labels[:, : len(question["input_ids"])] = -100
    model, problems = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values())
    with torch.no_grad():
        return model(tokens, labels=labels).loss.item()


def test_the_loss_falls(output):
    rows = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    losses = [row["data"]["train/loss"] for row in rows]
    print("losses:", losses)
    assert len(losses) == STEPS
    assert losses[-1] < losses[0] / 2


def test_the_checkpoint_loads_and_holds_what_was_learnt(output):
    assert answer_loss(output / f"global_step_{STEPS}/huggingface") < answer_loss(MODEL) / 2
