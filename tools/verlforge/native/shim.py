"""Stands in for the compilers inside a build root. It runs there, on the standard library alone.

`shim.py install` moves each compiler aside and puts this file in its place. After that the mode in
the environment decides what a command that compiles one source file to one object does:

direct  runs the compiler.
record  notes the command and the files that it reads, and writes an empty object.
replay  hands out the object that a shard compiled from the same command and files.
refuse  fails, because the preflight compiles nothing.

Every other command, such as a link or a probe, always runs the compiler.

A shard starts from the pristine root, so a record also holds the changes that the build made to
the root, as far as they can affect a compiler.
"""

import contextlib
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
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
PRISTINE = "/dev/pristine"
"""The sandbox mounts the root here a second time, without the build's changes."""
HAS_INCLUDE = re.compile(rb'__has_include(?:_next)?\s*\(\s*[<"]([\w./+-]+)[>"]')

_ROOT = "/"
_BUILD = "/build/"
# These folders start empty in a shard, so everything that a compiler reads there is recorded.
_SCRATCH = (_BUILD, "/tmp/")
_MOUNTS = ("/build", "/dev", "/proc", "/tmp")
# A compiler may use these without the preprocessor listing them. nvcc includes the last two late.
_TOOLCHAIN_FILES = re.compile(
    r"(\.so(\.[\d.]+)?|\.(profile|cfg|bc|pm|specs)|/specs|/ld\.so\.\w+|/\.hip\w+"
    r"|/crt/[^/]+|/fatbinary_section\.h)$"
)
_HELPERS = ("as", "cc1", "cc1plus", "g++", "gcc", "specs")
_FOLDER_OPTION = re.compile(r"^(?:-[IB]|-isystem|-iquote|-idirafter|-ccbin)[=\n]?(.+)", re.M)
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
            return None  # The output is joined to its option, which the steps below would miss.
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
    """Stops nvcc from writing its process id and a random number into an object."""
    if os.path.basename(command[0]) != "nvcc":
        return command
    seed = int(_sha256(output.encode())[:7], 16)
    return [*command, "--objdir-as-tempdir", f"--frandom-seed={seed}"]


def _value(command: list[str], options: tuple[str, ...]) -> str | None:
    return next((command[i + 1] for i, word in enumerate(command[:-1]) if word in options), None)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _fail(message: str) -> NoReturn:
    # The message also goes to a file, because a build may ignore an optional extension's failure.
    with (STATE / "failures").open("a") as failures:
        failures.write(message + "\n")
    sys.exit(message)


def parse_depfile(text: str) -> list[str]:
    """Returns the prerequisites in a rule of Make's syntax."""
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
    """Yields a preprocessor command for the host and for each GPU, whose headers may differ."""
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
        ending = signal.strsignal(-done.returncode) if done.returncode < 0 else ""
        _fail(f"{unit.source} does not preprocess:\n{done.stderr}{ending}")
    return done.stderr


def _files_read(unit: Unit) -> set[str]:
    paths = {unit.source, *(word[1:] for word in unit.command if word.startswith("@"))}
    paths.update(filter(None, (_value(unit.command, ("--options-file", "-optf")) or "").split(",")))
    with tempfile.NamedTemporaryFile("r", suffix=".d") as depfile:
        for command in _passes(unit, depfile.name):
            _run([*command, "-o", os.devnull], unit)
            paths.update(parse_depfile(Path(depfile.name).read_text()))
    return {os.path.join(os.getcwd(), path) for path in paths}


def _files_looked_up(unit: Unit, read: set[str], changed: set[str]) -> set[str]:
    """Returns the files that options name, or whose mere presence counts. No depfile lists them."""
    words = [word for word in _without_outputs(unit.command) if not word.startswith("-D")]
    paths = {word.rpartition("=")[2] for word in words} | {unit.command[0]}
    names = set(_HELPERS)
    for file in filter(os.path.isfile, read):
        for name in map(os.fsdecode, HAS_INCLUDE.findall(Path(file).read_bytes())):
            names.add(name)
            paths.add(os.path.join(os.path.dirname(file), name))
    folders = _FOLDER_OPTION.findall("\n".join(words))
    for variable, value in unit.call["env"].items():
        folders += value.split(":") if variable.endswith("PATH") else []
    paths.update(os.path.join(folder, name) for folder in folders for name in names)
    endings = tuple(f"/{name}" for name in names)
    paths.update(path for path in changed if path.endswith(endings))
    found = {os.path.join(os.getcwd(), path) for path in paths if os.path.isfile(path)}
    return {path for path in found if os.path.normpath(path) != unit.output}


def _stamp(path: str) -> str:
    """Returns a value that differs after any change to a path. It is empty for an absent one."""
    try:
        status = os.lstat(path)
    except OSError:
        return ""
    return f"{status.st_ctime_ns} {status.st_size}"


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _differences(folder: str, existed: bool) -> Iterator[str]:
    """An overlay copies a changed file's folders too, so only changed folders are searched."""
    names: set[str] = set()
    for place in [folder, PRISTINE + folder] if existed else [folder]:
        with contextlib.suppress(OSError):  # Another job of the build may have removed it.
            names.update(os.listdir(place))
    for path in (os.path.join(folder, name) for name in names):
        if path in _MOUNTS or _stamp(path) == (_stamp(PRISTINE + path) if existed else ""):
            continue
        was_folder = existed and _is_folder(PRISTINE + path)
        if not (was_folder and _is_folder(path)):
            yield path
        if _is_folder(path):
            yield from _differences(path, was_folder)


def _changed_paths() -> set[str]:
    """Returns the paths of the root that the build has added, edited or removed so far."""
    changed = set(_differences(_ROOT, True))
    for pair in json.loads((STATE / "installed.json").read_text()):
        # The shim and the compiler behind it act as one program. A shard gets both or neither.
        if all(_stamp(path) == stamp for path, stamp in pair.items()):
            changed.difference_update(pair)
    return changed


def _is_tool(path: str) -> bool:
    """Tells whether a compiler could run or load the file, or take settings from it."""
    program = os.access(path, os.X_OK) and not path.endswith(".py")
    return os.path.isfile(path) and (program or bool(_TOOLCHAIN_FILES.search(path)))


def _note(path: str, inputs: dict[str, str], changed: set[str]) -> str:
    """Notes what opening `path` passes and a shard would lack. Returns where the path ends."""
    current = "/"
    for name in filter(None, path.split("/")):
        parent, current = current, os.path.normpath(os.path.join(current, name))
        is_scratch = current.startswith(_SCRATCH) and not f"{current}/".startswith(f"{STATE}/")
        if current not in inputs and (is_scratch or current in changed):
            inputs[current] = _state(current)
        if os.path.islink(current):
            current = _note(os.path.join(parent, os.readlink(current)), inputs, changed)
    return current


def _state(path: str) -> str:
    if os.path.islink(path):
        return f"link:{os.readlink(path)}"
    if os.path.isfile(path):
        kind = "program" if os.access(path, os.X_OK) else "file"
        return f"{kind}:{_sha256(Path(path).read_bytes())}"
    return "folder" if os.path.isdir(path) else "absent"


def _inputs(unit: Unit) -> tuple[dict[str, str], list[str]]:
    """Returns the state of each path that a shard needs, and the paths that a replay ignores."""
    inputs: dict[str, str] = {}
    read, changed = _files_read(unit), _changed_paths()
    folders = [os.getcwd(), *(os.path.dirname(p) for p in (unit.output, unit.depfile()) if p)]
    for path in {*read, *_files_looked_up(unit, read, changed), *map(os.path.abspath, folders)}:
        _note(path, inputs, changed)
    # A program or library that the build adds may be linked from the empty objects of a recording.
    # It then differs in the replay, where comparing it would fail a sound build.
    added: dict[str, str] = {}
    for path in changed:
        notes = inputs if _stamp(PRISTINE + path) else added
        if _is_tool(path):
            _note(path, notes, changed)
        elif os.path.islink(path) or (notes is inputs and not os.path.isfile(path)):
            notes[path] = _state(path)
    return added | inputs, sorted(added.keys() - inputs.keys())


def record_file(unit_id: str, record: dict[str, Any]) -> tuple[str, str]:
    """Returns the name below STATE and the text of a unit's record."""
    text = json.dumps(record, sort_keys=True)
    return f"units/{unit_id}-{_sha256(text.encode())[:16]}.json", text


def _record(unit: Unit) -> None:
    inputs, unchecked = _inputs(unit)
    for path, state in inputs.items():
        kind, _, digest = state.partition(":")
        if kind in ("file", "program") and not (STATE / "blobs" / digest).exists():
            shutil.copyfile(path, STATE / "blobs" / digest)
    record = {**unit.call, "source": unit.source, "output": unit.output}
    name, text = record_file(unit.id, {**record, "inputs": inputs, "unchecked": unchecked})
    (STATE / name).write_text(text)
    unit.deliver(STATE / "empty.o")


def _replay(unit: Unit) -> None:
    # A build may run one command twice and change the root in between. The closest record wins.
    scores = {}
    for file in sorted(STATE.glob(f"units/{unit.id}-*.json")):
        record = json.loads(file.read_text())
        differing = {path for path, state in record["inputs"].items() if _state(path) != state}
        if differing <= set(record["unchecked"]):
            missing = sum(not os.path.lexists(path) for path in differing)
            scores[file.stem] = (-missing, len(record["inputs"]) - len(differing))
    if not scores:
        _fail(f"No shard compiled {unit.source} from this command and these files.")
    unit.deliver(STATE / "objects" / f"{max(scores, key=scores.__getitem__)}.o")


def install() -> None:
    for folder in ("units", "blobs", "objects"):
        (STATE / folder).mkdir(exist_ok=True)
    subprocess.run(["cc", "-c", "-x", "c", os.devnull, "-o", STATE / "empty.o"], check=True)
    folders = os.environ["PATH"].split(":")
    folders += [str(folder) for pattern in _OFF_THE_PATH for folder in Path("/").glob(pattern)]
    found = (shutil.which(name, path=folder) for name in _COMPILERS for folder in folders)
    shim = f"#!{sys.executable} -IS\n{Path(__file__).read_text()}"
    installed = []
    for compiler in {Path(path).resolve() for path in found if path}:
        compiler.rename(f"{compiler}.real")
        compiler.write_text(shim)
        compiler.chmod(0o755)
        installed.append({path: _stamp(path) for path in (str(compiler), f"{compiler}.real")})
    (STATE / "installed.json").write_text(json.dumps(installed))


def main() -> None:
    command = sys.argv
    # The mode leaves the environment, so that a compiler started by another runs unchanged.
    mode = os.environ.pop(MODE, None)
    if mode and (unit := Unit.parse(command)):
        if mode == "refuse" and unit.is_sharded():
            _fail(f"The preflight does not compile {unit.source}.")
        if mode != "direct" and unit.is_sharded():
            (_record if mode == "record" else _replay)(unit)
            return
        command = unit.command
    elif mode and {"-dlink", "--device-link"} & set(command):
        command = _repeatable(command, os.path.abspath(_value(command, ("-o",)) or "a_dlink.o"))
    os.execv(f"{os.path.realpath(command[0])}.real", command)


if __name__ == "__main__":
    install() if sys.argv[1:] == ["install"] else main()
