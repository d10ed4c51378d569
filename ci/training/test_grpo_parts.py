"""The sampling and the settings of verl-cpu-grpo, without Ray. Runs inside the image."""

import random
import subprocess

import pytest
import torch
from verl_check.tiny_model import save_tiny_model
from verl_cpu_grpo import task
from verl_cpu_grpo.inputs import checked_config
from verl_cpu_grpo.progress import first_error
from verl_cpu_grpo.sampling import Request, complete
from verl_cpu_grpo.settings import combine, quoted

PROMPTS = [[5, 6, 7], [9] * 11, [5, 6, 7], [40]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


def requests(**settings):
    return [Request(prompt, 9 - 2 * n, n, **settings) for n, prompt in enumerate(PROMPTS)]


def logits_of(model, request):
    tokens = torch.tensor([[*request.prompt, *request.tokens]])
    return model(tokens).logits[0, len(request.prompt) - 1 : -1].detach()


@pytest.mark.parametrize("temperature", [1, 0.6])
def test_grpo_log_probabilities_are_those_of_a_plain_forward_pass(model, temperature):
    complete(model, batch := requests(temperature=temperature))
    assert [len(request.tokens) for request in batch] == [9, 7, 5, 3]
    for request in batch:
        every = (logits_of(model, request) / temperature).log_softmax(-1)
        expected = every[range(len(every)), request.tokens].tolist()
        assert request.log_probs == pytest.approx(expected, abs=1e-4)


def test_grpo_responses_do_not_depend_on_their_batch(model):
    complete(model, together := requests())
    for alone, other in zip(requests(), together, strict=True):
        complete(model, [alone])
        assert alone.tokens == other.tokens
    assert together[0].tokens[:5] != together[2].tokens


@pytest.mark.parametrize("greedy", [{"temperature": 0}, {"top_k": 1}, {"top_p": 1e-6}])
def test_grpo_greedy_settings_take_the_likeliest_token(model, greedy):
    complete(model, batch := requests(**greedy))
    assert [r.tokens for r in batch] == [logits_of(model, r).argmax(-1).tolist() for r in batch]


def test_grpo_response_ends_with_its_stop_token(model):
    complete(model, [free := Request([5], 9, 0)])
    complete(model, [stopped := Request([5], 9, 0, {free.tokens[2]})])
    assert stopped.tokens == free.tokens[: free.tokens.index(free.tokens[2]) + 1]


@pytest.mark.parametrize(
    ("answer", "score"), [("Lemon.", 1), (" lemon\n", 1), ("a lemon", 0.5), ("lemons", 0), ("", 0)]
)
def test_grpo_task_scores(answer, score):
    assert task.compute_score(answer, "lemon") == score


def test_grpo_users_overrides_win_unless_they_need_a_gpu(tmp_path):
    given = [
        "data.train_batch_size=2",
        "+trainer.note=a",
        "trainer.nnodes=4",
        "model_engine=megatron",
    ]
    overrides = combine(given, {"data.train_batch_size": "9"}, tmp_path)
    config = checked_config(overrides.arguments)
    assert config.actor_rollout_ref.actor.ppo_mini_batch_size == 2
    assert (config.trainer.note, config.trainer.nnodes, config.model_engine) == ("a", 1, "dp")
    assert len(overrides.notes) == 2


def test_grpo_paths_stay_text_whatever_their_characters(tmp_path):
    generator = random.Random(0)
    pieces = [*"a é,=:'\"\\[]{}#~", "$x"]
    paths = {f"p{n}": "".join(generator.choices(pieces, k=6)) for n in range(100)}
    options = {f"paths.{name}": quoted(path) for name, path in paths.items()}
    assert dict(checked_config(combine([], options, tmp_path).arguments).paths) == paths


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("data.train_batchsize=2", "data.train_batchsize"),
        ("data.train_files=[/no.parquet]", "data.train_files: there is no file /no.parquet"),
        ("custom_reward_function.path=no.py", "there is no file no.py"),
        ("trainer.project_name=a b(", "trainer.project_name=a b("),
        ("data.train_files='~/a.parquet'", "verl does not expand ~"),
        ("lonely", "lonely"),
        ("--model=/nowhere", "/nowhere has no config.json"),
        ("--model=/m/${x}", "'${' in /m/${x}"),
        ("--output=/proc/out", "cannot write to /proc/out"),
    ],
)
def test_grpo_bad_input_is_refused_before_ray_starts(argument, cause):
    done = subprocess.run(["verl-cpu-grpo", argument], text=True, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "\nFix: " in done.stderr
    assert "Traceback" not in done.stderr


def test_grpo_error_is_traced_to_the_users_own_file():
    log = """(Worker pid=7) Traceback (most recent call last):
(Worker pid=7)   File "/work/reward.py", line 3, in score
(Worker pid=7)   File "/opt/conda/lib/python3.12/json/__init__.py", line 9, in loads
(Worker pid=7) json.decoder.JSONDecodeError: Expecting value
"""
    assert (
        first_error(log)
        == "json.decoder.JSONDecodeError: Expecting value (in /work/reward.py, line 3)"
    )
