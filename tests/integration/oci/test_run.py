"""//images:cpu.run, as a user calls it."""

import os
import subprocess

import pytest


def run(*arguments, folder=".", **options):
    command = [os.environ["RUN"], *arguments]
    env = {**os.environ, "BUILD_WORKING_DIRECTORY": str(folder), "MINE": "kept"}
    return subprocess.run(command, env=env, text=True, capture_output=True, **options)


def test_without_a_command_it_starts_bash_and_returns_its_status():
    result = run(input='echo "$PWD ${MINE-}"; exit 7')
    assert (result.stdout, result.returncode) == ("/workspace/verl \n", 7)


def test_volumes_variables_and_user(tmp_path):
    script = 'echo "$(id -u) $A $MINE" > out && ! touch /ro/x && ! touch /usr/x'
    options = [
        "-v",
        ".:/rw",
        "-v",
        ".:/ro:ro",
        "-w",
        "/rw",
        "-e",
        "A=b c",
        "-e",
        "MINE",
        "-u",
        "12",
    ]
    assert run(*options, "--read-only", "sh", "-c", script, folder=tmp_path).returncode == 0
    assert (tmp_path / "out").read_text() == "12 b c kept\n"


def test_changes_last_only_for_the_run():
    assert run("rm", "/etc/passwd").returncode == 0
    assert run("test", "-f", "/etc/passwd").returncode == 0


@pytest.mark.parametrize(("network", "status"), [("host", 0), ("none", 7)])
def test_network(server, network, status):
    server.files["/"] = b""
    assert run("--network", network, "curl", server.url).returncode == status


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-v", "absent:/a"], "absent does not exist"),
        (["-v", "."], "write HOST_PATH:/IMAGE_PATH"),
        (["-u", "bob"], "the image has no user bob"),
        (["--gpus"], "no GPU"),
        (["no-such-program"], "no-such-program: not found"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    result = run(*arguments)
    assert result.returncode != 0 and message in result.stderr and "Traceback" not in result.stderr


def test_the_size_of_shared_memory_can_be_set():
    assert (
        run("--shm-size=64m", "df", "-k", "--output=size", "/dev/shm").stdout.split()[1] == "65536"
    )
    assert "not a size such as" in run("--shm-size=lots", "true").stderr
