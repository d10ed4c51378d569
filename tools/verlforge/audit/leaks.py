"""Checks that no credential and no path of the build machine is in the image.

A finding never shows the credential.
"""

import mmap
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from verlforge.audit.cache import per_file, per_tree
from verlforge.audit.files import walk
from verlforge.audit.finding import IMAGE, Finding, Result
from verlforge.audit.subject import Subject

_IN_URL = r"\w://[^/\s:@]+:(?![$<{])[^/\s@]+@|https?://[\w-]{20,}@"
_TOKEN = (
    r"\b(hf_[A-Za-z]{30,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|AKIA[A-Z0-9]{16})\b"
)
_PRIVATE_FILES = {
    r"/\.netrc|/etc/apt/auth\.conf(\.d/[^/]+)?": r"\bpassword\s+\S",
    r"/\.ssh/[^/]+|/etc/ssh/ssh_host_\w+_key": r"PRIVATE KEY-----",
    r"/\.docker/config\.json": r"\"(auth|identitytoken)\":\s*\"[^\"]",
    r"/\.aws/credentials": r"aws_secret_access_key\s*=\s*\S",
    r"/\.pypirc|/\.npmrc": r"(password|_authToken)\s*[=:]\s*[^$\s]",
    r"/huggingface/(token|stored_tokens)": r"\S",
    r"/\.git-credentials|/\.gitconfig|/\.git/config|/pip\.conf|/\.?condarc|/uv\.toml|/\.env"
    r"|/direct_url\.json|/\.bash_history|/\.bashrc|/etc/environment"
    r"|/etc/apt/(sources\.list|(sources\.list|apt\.conf)\.d/[^/]+)": f"{_IN_URL}|{_TOKEN}",
}
"""Maps the paths where tools keep credentials to what a credential looks like there."""
_ANY_PRIVATE_FILE = re.compile(f"({'|'.join(_PRIVATE_FILES)})$")
_SECRET_SETTING = re.compile(
    rf"{_IN_URL}|{_TOKEN}|\b\w*(TOKEN|PASSWORD|PASSWD|SECRET|(API|ACCESS)_KEY)=[^$\s\"']{{6,}}"
)
_LARGEST_PRIVATE_FILE = 1 << 20
_SOMEONES_FOLDER = re.compile(r"(?<![\w/.])/(home|Users)/[^\s:\"']+")
_REVOKE = "revoke it, and pass it to the build as a secret that no layer keeps."


def may_hold_credentials(path: str, size: int) -> bool:
    return size < _LARGEST_PRIVATE_FILE and bool(_ANY_PRIVATE_FILE.search(path))


def private_file_rule() -> str:
    """Describes all that `may_hold_credentials` depends on, for the keys of cached results."""
    return f"{_LARGEST_PRIVATE_FILE} {_ANY_PRIVATE_FILE.pattern}"


def without_secrets(text: str) -> str:
    return _SECRET_SETTING.sub("***", text)


def check_leaks(subject: Subject) -> Iterator[Result]:
    yield from _check_private_files(subject)
    yield from _check_configuration(subject)
    yield from _check_dangling_paths(subject)
    yield from _check_known_paths(subject)


def _check_private_files(subject: Subject) -> Iterator[Finding]:
    image, question = subject.image, ["credentials", private_file_rule()]
    for tree in image.histories:
        for path in per_tree(image, tree, question, lambda tree: list(_with_credentials(tree))):
            hidden = image.files.text(path) != _text(tree, path)
            cause = "it holds a credential" + ", in a layer under the one that removed it" * hidden
            yield Finding("leaks", subject.packages.name_of(path), path, cause, _REVOKE)


def _with_credentials(tree: Path) -> Iterator[str]:
    for path, node in walk(str(tree)):
        if may_hold_credentials(path, node.size) and stat.S_ISREG(node.mode):
            forms = (f for name, f in _PRIVATE_FILES.items() if re.search(f"({name})$", path))
            if any(re.search(form, _text(tree, path)) for form in forms):
                yield path


def _text(tree: Path, path: str) -> str:
    return Path(f"{tree}{path}").read_text(encoding="utf-8", errors="replace")


def _settings(subject: Subject) -> dict[str, str]:
    """Returns each text of the image's configuration, by a description of where it stands."""
    image = subject.image
    steps = enumerate(image.config.get("history") or [], 1)
    return {
        **{f"the variable {name}": f"{name}={value}" for name, value in image.env.items()},
        **{f"the label {k}": str(v) for k, v in (image.settings.get("Labels") or {}).items()},
        **{f"step {n} of the history": str(step.get("created_by", "")) for n, step in steps},
    }


def _check_configuration(subject: Subject) -> Iterator[Finding]:
    for place, text in _settings(subject).items():
        if _SECRET_SETTING.search(text):
            yield Finding("leaks", IMAGE, place, "it holds a credential", _REVOKE)
        for path in (path for path in subject.host_paths if path in text):
            yield _host_path(IMAGE, place, path)


def _check_dangling_paths(subject: Subject) -> Iterator[Finding]:
    """A path into a home folder that the image lacks must come from the build machine."""
    files = subject.image.files
    for path in files.nodes:
        text = files.link_target(path) or ""
        if path.endswith((".pth", ".egg-link")) and files.nodes[path].size < _LARGEST_PRIVATE_FILE:
            text = files.text(path)
        elif (
            not text and path.rpartition("/")[0].endswith("/bin") and (file := files.on_host(path))
        ):
            with file.open("rb") as stream:
                first = stream.readline(500).decode(errors="replace")
            text = first if first.startswith("#!") else ""
        if (named := _SOMEONES_FOLDER.search(text)) and not files.resolve(named[0]):
            yield _host_path(subject.packages.name_of(path), path, named[0])


def _check_known_paths(subject: Subject) -> Iterator[Finding]:
    def named_in(file: Path) -> list[str]:
        with (
            file.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return [folder for folder in subject.host_paths if data.find(folder.encode()) >= 0]

    if not subject.host_paths:
        return
    files, holders = subject.image.files, defaultdict(list)
    filled = (path for path, node in files.regular() if node.size)
    question = ["host paths", *subject.host_paths]
    for path, folders in per_file(subject.image, filled, question, named_in).items():
        for folder in folders:
            holders[subject.packages.name_of(path), folder].append(path)
    for path in files.nodes:
        for folder in (f for f in subject.host_paths if f in (files.link_target(path) or "")):
            holders[subject.packages.name_of(path), folder].append(path)
    yield from (_host_path(name, min(paths), folder) for (name, folder), paths in holders.items())


def _host_path(package: str, place: str, path: str) -> Finding:
    cause = f"it names {path}, a path of the machine that built it"
    return Finding("leaks", package, place, cause, "build it inside the image, at a fixed path.")
