"""How the keys that stand for a Dockerfile's instructions are read and planned."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.packages import locked
from verlforge.config.definition import load_definition
from verlforge.config.ignore_patterns import IgnorePatterns
from verlforge.core.errors import UserError
from verlforge.core.lockfile import Lock
from verlforge.plan.image import Planner
from verlforge.plan.targets import SharedTargets
from verlforge.plan.variables import expand

STACK = "format: 1\nvendor: cpu\napt: {suites: [trixie]}\n"
CHILD = "format: 1\nextends: s\n"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("images/s/a.txt", "")
    write("tools/BUILD.bazel", "")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


class Planned:
    def __init__(self, text, child=None):
        write("images/s/stack.yaml", STACK + text)
        write("images/v/stack.yaml", CHILD + (child or ""))
        for name in "sv":
            write(f"images/{name}/lock.json", "{}")
        targets, lock = SharedTargets(), Lock({}, {"image": [locked("a")]})
        self.plan = Planner(load_definition("s" if child is None else "v"), lock, targets).plan()
        self.config = json.loads(self.plan.parts.config)
        self.top, *self.own = (targets.by_name[label[1:]] for label in self.plan.layers[1:])


def test_the_plain_settings_reach_the_configuration():
    config = Planned(
        'labels: {note: ""}\nuser: 1000:1000\nstop_signal: SIGINT\nvolumes: [/data/]\n'
        "expose: [8265, 53-54/UDP]"
    ).config
    assert config["Labels"]["note"] == "" and "verlforge.notice" not in config["Labels"]
    assert (config["User"], config["StopSignal"]) == ("1000:1000", "SIGINT")
    assert [*config["ExposedPorts"], *config["Volumes"]] == [
        "8265/tcp",
        "53/udp",
        "54/udp",
        "/data",
    ]


@pytest.mark.parametrize(
    ("child", "entrypoint", "cmd"),
    [
        ("", ["a"], ["b"]),
        ("cmd: [d]", ["a"], ["d"]),
        ("entrypoint: [c]", ["c"], []),
        ("entrypoint: []", [], []),
        ("entrypoint: [c]\ncmd: [d]", ["c"], ["d"]),
    ],
)
def test_a_new_entry_point_resets_the_inherited_command(child, entrypoint, cmd):
    config = Planned("entrypoint: [a]\ncmd: [b]", child).config
    assert (config["Entrypoint"], config["Cmd"]) == (entrypoint, cmd)


def test_steps_append_and_know_their_lines():
    write("images/shared.yaml", "format: 1\nrun: [second]")
    child = "include: [../shared.yaml]\nrun:\n- {command: [c, $A], workdir: /x, env: {B: $A/b}}"
    steps = Planned("env: {A: /a}\nworkdir: /w\nrun:\n- first $A", child).own
    assert [step.position for step in steps] == [
        *("images/s/stack.yaml:7", "images/shared.yaml:2", "images/v/stack.yaml:5")
    ]
    first, _, last = (json.loads(step.settings) for step in steps)
    assert (first["command"], first["workdir"]) == (["/bin/sh", "-c", "first $A"], "/w")
    assert (last["command"], last["env"]["B"], last["final_workdir"]) == (["c", "$A"], "/a/b", "/w")


def test_moving_lines_or_adding_a_step_or_a_setting_keeps_the_earlier_layers():
    text = "files: {/f: x}\ncopy: {/a: a.txt}\nrun: [one]\n"
    layers = Planned(text).plan.layers
    assert Planned(f"# A comment.\n{text}", "run: [two]\nuser: app").plan.layers[:-1] == layers


def test_a_variant_inherits_sources_and_may_replace_a_path():
    write("images/v/b.txt", "")
    planned = Planned(
        "files: {/f: x}\ncopy: {/a: a.txt, /t: '//tools:t', /r: '@r', /r2: '@r//:r'}",
        "copy: {/f: b.txt}",
    )
    assert json.loads(planned.top.settings)["files"] == {}
    assert planned.own[0].sources[1:-1] == ["@@//tools:t", "@r//:r"]
    assert planned.own[0].positions[-1] == "images/v/stack.yaml:3: copy: /f"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("files: {/etc/a: a.txt}", "write `copy: {/etc/a: a.txt}`"),
        ("files: {/etc/a: tools/BUILD.bazel}", "write `copy: {/etc/a: //tools/BUILD.bazel}`"),
        ("files: {/etc/a: b.txt, /etc/b: tools, /etc/c: ../../../..}", None),
        ("env: {LD_LIBRARY_PATH: /a:$LD_LIBRARY_PATH}", "LD_LIBRARY_PATH has no earlier value"),
        ("env: {PATH: /a:$PATH, RPATH: $ORIGIN}", None),
    ],
)
def test_what_is_probably_not_meant_gets_a_warning(text, warning):
    warnings = Planned(text).plan.parts.warnings
    assert len(warnings) == bool(warning)
    assert all(w.startswith("images/s/stack.yaml:4: ") and warning in w for w in warnings)


DOUBLING = "env: {A0: x, " + ", ".join(f"A{n + 1}: $A{n}$A{n}" for n in range(40)) + "}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('links: {/a: ""}', "target is empty"),
        ("links: {/a: '${ARCHITECTURES}'}", "target is empty"),
        ("files: {/: x}", "is the root folder"),
        ("links: {'/${ARCHITECTURES}': x}", "is the root folder"),
        ("files: {'${ARCHITECTURES}etc/x': x}", "becomes 'etc/x', which is not an absolute"),
        ("workdir: ${ARCHITECTURES}", "not an absolute path"),
        ("volumes: ['${ARCHITECTURES}a']", "not an absolute path"),
        ("run: [{command: a, workdir: '${ARCHITECTURES}a'}]", "not an absolute path"),
        ("copy: {'/a/.${ARCHITECTURES}./b': a.txt}", "no layer can hold"),
        (f"files: {{/{'a' * 300}: x}}", "too long"),
        ("files: {/opt/conda/a: x, '${PYTHON_PREFIX}/a': y}", "/opt/conda/a is also set"),
        ("files: {/a: x}\nlinks: {//a: y}", "/a is also set"),
        ("links: {/a: x}\ncopy: {/a: a.txt}", "/a is also set"),
        ("env: {A: '${B}'}", "env.A: .* not set"),
        (DOUBLING, "over 100,000 bytes"),
        ("copy: {/a: absent}", "no file or folder images/s/absent"),
        ("copy: {/a: '*.txt'}", "choose its files with `exclude"),
        ("copy: {/a: '//absent:t'}", "no file or folder absent/t"),
        ("copy: {/a: '//tools:a b'}", "no file or folder tools/a b"),
        ("copy: {/a: ../../../x}", "outside the workspace"),
        ("copy: {/a: '//tools:../../x'}", "outside the workspace"),
        ("copy: {/a: /etc/passwd}", "not a path relative"),
        ("copy: {/a: {source: a.txt, mode: u+x}}", "not an octal mode"),
        ("copy: {/a: {source: a.txt, exclude: ['[a']}}", "not a pattern"),
        ("user: a:b:c", "not NAME, UID"),
        ("user: 4000000000", "largest number"),
        ("expose: [70000]", "not a port"),
        ("stop_signal: SIGNAL", "not a signal"),
        ("stamped_labels: {a: $COMMIT}", "a key such as"),
        ('run: [""]', "expected a shell command"),
        ("run: [echo a: b]", "quotes"),
    ],
)
def test_a_value_that_would_build_a_wrong_image_is_refused_with_its_line(text, message):
    with pytest.raises(
        UserError, match=rf"(?s)images/s/stack\.yaml:4\b.*{message}|{message}.*:4\b"
    ):
        Planned(text)


def test_steps_count_against_the_layer_limit():
    with pytest.raises(UserError, match=r"(?s)needs 41 layers.*join steps"):
        Planned(f"run: {['step'] * 38}")


@given(st.text("$${}AB_/ "))
def test_text_with_no_known_variable_is_kept_or_refused(text):
    with contextlib.suppress(UserError):
        assert expand(text, {"Z": "z"}, "", bare=True) == text or "$${" in text


@given(st.text("ab*?[]^-\\/!.", max_size=8), st.text("ab-", min_size=1, max_size=4))
def test_a_pattern_that_leaves_out_a_folder_leaves_out_its_files(pattern, name):
    with contextlib.suppress(ValueError):
        patterns = IgnorePatterns([pattern])
        assert patterns.leave_out(f"{name}/file") or not patterns.leave_out(name)
