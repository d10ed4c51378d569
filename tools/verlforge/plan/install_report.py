"""Says which locked package meets each of `install_commands`. The commands are never run."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from verlforge.core.lockfile import LockedFile

# These repositories hold a package of another name.
_PROJECTS = {"megatron-lm": "megatron-core", "deepep": "deep-ep", "flash-attention": "flash-attn"}
_PROJECTS |= {"transformerengine": "transformer-engine"}
_OPTIONS_WITH_VALUE = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-c", "-t")
_SEPARATOR = re.compile(r"[();&|]+")


def installed_versions(files: Sequence[LockedFile]) -> dict[str, str]:
    """Returns versions by the names that pip knows. A deb's key is `deb NAME`."""
    versions: dict[str, str] = {}
    for file in files:
        if file.kind == "conda":
            versions |= dict(pair.split("==") for pair in file.details.get("provides", "").split())
        else:
            versions[f"deb {file.name}" if file.kind == "deb" else file.name] = file.version
    return versions


def report_command(command: str, versions: Mapping[str, str]) -> list[str]:
    lexer = shlex.shlex(command.replace("\\\n", " ").replace("\n", ";"), None, True, "();&|")
    lexer.whitespace_split, lexer.commenters = True, ""
    steps: list[list[str]] = [[]]
    try:
        for word in lexer:
            if _SEPARATOR.fullmatch(word):
                steps.append([])
            else:
                steps[-1].append(word)
    except ValueError as error:
        return [f"not understood ({error}), so no locked package is known to meet it"]
    findings = [finding for step in steps for finding in _report_step(step, versions)]
    return findings or ["names no package, so none meets it"]


def _report_step(words: list[str], versions: Mapping[str, str]) -> Iterator[str]:
    if "git" in words and "clone" in words:
        branch = next((b for a, b in zip(words, words[1:]) if a in ("-b", "--branch")), "")  # noqa: B905, RUF007
        yield from (
            _from_git(word, branch, versions) for word in words if re.search(":/|@.*:", word)
        )
    elif "install" in words:
        tools, arguments = words[: words.index("install")], words[words.index("install") + 1 :]
        if any(re.search(r"\bpip[\d.]*$", tool) for tool in tools):
            yield from _report_pip(arguments, versions)
        elif {"apt", "apt-get"} & set(tools):
            debs = (f"deb {word.partition('=')[0]}" for word in arguments if word[:1] != "-")
            yield from (f"{deb}: {_met_by(deb, versions)}" for deb in debs)


def _report_pip(arguments: list[str], versions: Mapping[str, str]) -> Iterator[str]:
    for previous, word in zip(["", *arguments], arguments, strict=False):
        if word.startswith("-") or previous in _OPTIONS_WITH_VALUE:
            continue
        if "git+" in word:
            url, revision = re.findall(r"(.*/[^/@#]*)@?([^#]*)|$", word)[0]
            yield _from_git(url, revision, versions)
            continue
        try:
            requirement = Requirement(word)
        except InvalidRequirement:
            requirement = None
        if requirement is None or previous in ("-r", "--requirement"):
            yield f"{word}: a file or folder, which no locked package is known to meet"
            continue
        name = canonicalize_name(requirement.name)
        if name in versions and not requirement.specifier.contains(versions[name], True):
            yield f"{word}: NOT met, the lock has {name} {versions[name]}"
        else:
            yield f"{word}: {_met_by(name, versions)}"


def _from_git(url: str, revision: str, versions: Mapping[str, str]) -> str:
    repository = url.rstrip("/").removesuffix(".git").rpartition("/")[2]
    name = _PROJECTS.get(canonicalize_name(repository), canonicalize_name(repository))
    request = f"{repository} from git" + f" at {revision}" * bool(revision)
    if name in versions and revision and not revision.endswith(versions[name]):
        return f"{request}: NOT met, the lock has {name} {versions[name]}"
    return f"{request}: {_met_by(name, versions)}"


def _met_by(name: str, versions: Mapping[str, str]) -> str:
    return (
        f"met by {name} {versions[name]}" if name in versions else "NOT met by any locked package"
    )
