"""Stands in for the compilers inside a build root. It runs there, on the standard library alone.

`shim.py install` moves each compiler aside and puts this file in its place. After that the mode in
the environment decides what a command that compiles one source file to one object does:

direct  runs the compiler.
record  notes the command and the files that it reads, and writes an empty object.
replay  hands out the object that a shard compiled from the same command and files.

Every other command, such as a link or a probe, always runs the compiler.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NoReturn

MODE = "VERLFORGE_SHIM_MODE"
UNSHARDED = "VERLFORGE_SHIM_UNSHARDED"
STATE = Path("/tmp/verlforge")
"""Holds units/ (JSON), blobs/ (files by SHA-256), objects/ and, after a fault, `failures`."""

_BUILD = "/build/"
_COMPILERS = ("cc", "c++", "gcc", "g++", "nvcc", "hipcc", "clang", "clang++")
_OFF_THE_PATH = ("usr/lib/llvm-*/bin", "opt/rocm/bin", "opt/rocm/llvm/bin", "usr/local/cuda/bin")
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip")
# The build acts on whether these compile, so they cannot wait for a shard.
_PROBES = ("*/CMakeTmp/*", "*/CMakeScratch/*", "*/CompilerId*", "*/conftest.*", "*/meson-private/*")
_READ_BY_COMPILERS = re.compile(
    r"(|C|LD_LIBRARY_|LIBRARY_|COMPILER_|C_INCLUDE_|CPLUS_INCLUDE_)PATH|SOURCE_DATE_EPOCH|LC_\w+"
    r"|(GCC|NVCC|CUDA|HIP|HIPCC|HCC|ROCM|CCC|DEVICE_LIB)_\w+"
)
_DEPFILE_OPTIONS = ("-MF", "--dependency-output")
_DEPFILE_SWITCHES = ("-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")
_ARCHITECTURE_OPTIONS = ("--offload-arch=", "--amdgpu-target=", "--cuda-gpu-arch=")


class Unit:
    """One command that compiles one source file."""

    def __init__(self, command: list[str], source: str, output: str) -> None:
        self.compiler = os.path.basename(command[0])
        self.source, self.output = os.path.abspath(source), os.path.abspath(output)
        self.command = _repeatable(command, self.output)
        env = {k: v for k, v in sorted(os.environ.items()) if _READ_BY_COMPILERS.fullmatch(k)}
        self.call: dict[str, Any] = {"command": self.command, "cwd": os.getcwd(), "env": env}
        self.id = _sha256(json.dumps(self.call).encode())[:24]

    @classmethod
    def parse(cls, command: list[str]) -> "Unit | None":
        sources = [word for word in command[1:] if word.endswith(_SOURCES) and word[0] != "-"]
        if len(sources) != 1 or not {"-c", "-dc", "--compile"} & set(command):
            return None
        if any(word.startswith("-") and word.endswith(".o") for word in command):
            return None  # An output joined to its option, which the steps below would miss.
        default = Path(sources[0]).with_suffix(".o").name
        output = _value(command, ("-o", "--output-file")) or default
        return cls(command, sources[0], output) if output.endswith(".o") else None

    def is_sharded(self) -> bool:
        kept_here = [*_PROBES, *json.loads(os.environ.get(UNSHARDED, "[]"))]
        paths = (self.source, self.output)
        return all(path.startswith(_BUILD) for path in paths) and not any(
            fnmatchcase(path, pattern) for path in paths for pattern in kept_here
        )

    def depfile(self) -> str | None:
        implied = self.output.removesuffix(".o") + ".d"
        wanted = any(word in _DEPFILE_SWITCHES for word in self.command)
        return _value(self.command, _DEPFILE_OPTIONS) or (implied if wanted else None)

    def deliver(self, built: Path) -> None:
        shutil.copyfile(built, self.output)
        if depfile := self.depfile():
            target = _value(self.command, ("-MT",)) or _value(self.command, ("-o",)) or self.output
            Path(depfile).write_text(f"{target}: {self.source}\n")


def _repeatable(command: list[str], output: str) -> list[str]:
    """nvcc would write its process id and a random number into an object."""
    if os.path.basename(command[0]) != "nvcc":
        return command
    seed = int(_sha256(output.encode())[:7], 16)
    return [*command, "--objdir-as-tempdir", f"--frandom-seed={seed}"]


def _value(command: list[str], options: tuple[str, ...]) -> str | None:
    return next((command[i + 1] for i, word in enumerate(command[:-1]) if word in options), None)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _fail(message: str) -> NoReturn:
    # Also on file, because a build may carry on without an extension that it calls optional.
    with (STATE / "failures").open("a") as failures:
        failures.write(message + "\n")
    sys.exit(message)


def parse_depfile(text: str) -> list[str]:
    """The prerequisites in a rule of Make's syntax."""
    words = re.findall(r"(?:\\[ #]|\S)+", text.replace("\\\n", " ").partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def _without_outputs(command: list[str]) -> list[str]:
    kept, words = [], iter(command)
    for word in words:
        if word in ("-o", "--output-file", "-MT", "-MQ", *_DEPFILE_OPTIONS):
            next(words)
        elif word not in _DEPFILE_SWITCHES:
            kept.append(word)
    return kept


def _passes(unit: Unit, depfile: str) -> Iterator[list[str]]:
    """A preprocessor command for the host and for each GPU: each may include other headers."""
    # -M alone is faster, but gcc then skips _Pragma("once") and rejects headers that compile.
    plain, listing = _without_outputs(unit.command), ["-MD", "-MF", depfile]
    if unit.compiler == "nvcc":
        steps = _run([*plain, "--dryrun", "-o", unit.output], unit).splitlines()
        for step in (line.removeprefix("#$ ") for line in steps if " -E " in line):
            yield [*_without_outputs(shlex.split(step)), *listing]
        return
    plain = [word for word in plain if word != "-c"] + ["-E"]
    gpus = [word for word in plain if word.startswith(_ARCHITECTURE_OPTIONS)]
    if not gpus and unit.compiler != "hipcc":
        yield [*plain, *listing]
        return
    # clang's driver drops -MD from a GPU's pass, so the front end is told directly.
    for option in ("-dependency-file", depfile, "-MT", "unit", "-sys-header-deps"):
        plain += ["-Xclang", option]
    plain.append("-Qunused-arguments")
    yield [*plain, "--cuda-host-only"]
    device = [word for word in plain if word not in gpus] + ["--cuda-device-only"]
    each = [f"--offload-arch={gpu}" for word in gpus for gpu in word.partition("=")[2].split(",")]
    yield from [[*device, option] for option in dict.fromkeys(each)] or [device]


def _run(command: list[str], unit: Unit) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        _fail(f"{unit.source} does not preprocess:\n{done.stderr}")
    return done.stderr


def _files_read(unit: Unit) -> set[str]:
    paths = {unit.source, *(word[1:] for word in unit.command if word.startswith("@"))}
    paths.update(filter(None, (_value(unit.command, ("--options-file", "-optf")) or "").split(",")))
    with tempfile.NamedTemporaryFile("r", suffix=".d") as depfile:
        for command in _passes(unit, depfile.name):
            _run([*command, "-o", os.devnull], unit)
            paths.update(parse_depfile(Path(depfile.name).read_text()))
    return {os.path.join(os.getcwd(), path) for path in paths}


def _note(path: str, inputs: dict[str, str]) -> str:
    """Notes each folder, link and file of /build that opening `path` passes. Returns where it ends.

    The values are "folder", "link:TARGET" and a file's SHA-256.
    """
    current = "/"
    for name in filter(None, path.split("/")):
        parent, current = current, os.path.normpath(os.path.join(current, name))
        if os.path.islink(current):
            if current.startswith(_BUILD):
                inputs[current] = f"link:{os.readlink(current)}"
            current = _note(os.path.join(parent, os.readlink(current)), inputs)
        elif current.startswith(_BUILD) and current not in inputs:
            inputs[current] = _state(current)
    return current


def _state(path: str) -> str:
    if os.path.islink(path):
        return f"link:{os.readlink(path)}"
    if os.path.isfile(path):
        return _sha256(Path(path).read_bytes())
    return "folder" if os.path.isdir(path) else "absent"


def _record(unit: Unit) -> None:
    inputs: dict[str, str] = {}
    folders = [os.getcwd(), *(os.path.dirname(p) for p in (unit.output, unit.depfile()) if p)]
    for path in sorted({*_files_read(unit), *(os.path.abspath(folder) for folder in folders)}):
        _note(path, inputs)
    for path, state in inputs.items():
        if len(state) == 64 and os.path.isfile(path) and not (STATE / "blobs" / state).exists():
            shutil.copyfile(path, STATE / "blobs" / state)
    record = {**unit.call, "source": unit.source, "output": unit.output, "inputs": inputs}
    text = json.dumps(record, sort_keys=True)
    (STATE / "units" / f"{unit.id}-{_sha256(text.encode())[:16]}.json").write_text(text)
    unit.deliver(STATE / "empty.o")


def _replay(unit: Unit) -> None:
    for record in (STATE / "units").glob(f"{unit.id}-*.json"):
        inputs = json.loads(record.read_text())["inputs"]
        if all(_state(path) == state for path, state in inputs.items()):
            unit.deliver(STATE / "objects" / f"{record.stem}.o")
            return
    _fail(f"No shard compiled {unit.source} from this command and these files.")


def install() -> None:
    for folder in ("units", "blobs", "objects"):
        (STATE / folder).mkdir(exist_ok=True)
    subprocess.run(["cc", "-c", "-x", "c", os.devnull, "-o", STATE / "empty.o"], check=True)
    folders = os.environ["PATH"].split(":")
    folders += [str(folder) for pattern in _OFF_THE_PATH for folder in Path("/").glob(pattern)]
    found = (shutil.which(name, path=folder) for name in _COMPILERS for folder in folders)
    shim = f"#!{sys.executable} -IS\n{Path(__file__).read_text()}"
    for compiler in {Path(path).resolve() for path in found if path}:
        compiler.rename(f"{compiler}.real")
        compiler.write_text(shim)
        compiler.chmod(0o755)


def main() -> None:
    command = sys.argv
    # Taken out of the environment, so that the compilers that a compiler starts run as they are.
    mode = os.environ.pop(MODE, None)
    if mode and (unit := Unit.parse(command)):
        if mode != "direct" and unit.is_sharded():
            (_record if mode == "record" else _replay)(unit)
            return
        command = unit.command
    elif mode and {"-dlink", "--device-link"} & set(command):
        command = _repeatable(command, os.path.abspath(_value(command, ("-o",)) or "a_dlink.o"))
    os.execv(f"{os.path.realpath(command[0])}.real", command)


if __name__ == "__main__":
    install() if sys.argv[1:] == ["install"] else main()
