"""Recognises the commands that need a network, which a stack's `run` does not have."""

import posixpath
import re
from collections.abc import Sequence

from verlforge.importing.pip_commands import installer_of

_SAVE_IT = "Save what it fetches in the workspace and list it under `copy`"
_NATIVE = "or make it a native package, whose recipe pins the source."
_ADVICE = {
    r"(curl|wget) .*(/get-pip\.py|astral\.sh/uv/)": (
        "A stack needs no installer. If the image needs pip or uv, list it under `wheels`."
    ),
    r"(curl|wget) .*\.whl\b": "Name the wheel under `wheels` as NAME @ URL.",
    r"(curl|wget) .*\.deb(?!\S)": (
        f"Use `apt.repositories` and `debs` if it has a repository. {_SAVE_IT} if it has none."
    ),
    r"(curl|wget|aria2c|scp)\b(?!.* --version)": f"{_SAVE_IT}, {_NATIVE}",
    r"git( -\S+( \S+)?)* (clone|fetch|pull|submodule|lfs (pull|fetch))\b": (
        f"List a Python project under `wheels` as NAME @ git+URL@REF, {_NATIVE}"
    ),
    r"(apt|apt-get|aptitude)\b.* (install|update|\S*upgrade|build-dep)\b": (
        "List the packages under `debs`."
    ),
    r"(add-apt-repository|apt-add-repository|apt-key adv)\b": (
        "Add the repository under `apt.repositories`."
    ),
    r"(conda|mamba|micromamba) (env )?(install|create|update)\b": (
        "List the packages under `conda`, which cannot be used with `base.python`."
    ),
    r"(yum|dnf|microdnf|apk|zypper)\b": "A stack installs only debs. Put this into the base image.",
    r"(poetry|pdm|pipenv) (install|sync)\b": (
        "Export a requirements file, and list it under `requirements`."
    ),
    r"(pipx|uvx|uv (tool|python|add|lock|run))\b": "List the packages under `wheels`.",
    r"(npm|yarn|pnpm|cargo|go|gem|rustup) (i|ci|install|add|get|build|update)\b": (
        f"{_SAVE_IT}, {_NATIVE}"
    ),
    r"(hf|huggingface-cli|modelscope) download\b|ssh-keyscan\b|(aws s3|gsutil) "
    r"|python\S* .*(\bdownload(er)?\b|snapshot_download|from_pretrained|load_dataset)": (
        f"{_SAVE_IT}, or mount it when the container starts."
    ),
}


def network_advice(words: Sequence[str]) -> str:
    """Returns what to do instead, or nothing if the call is not known to need a network."""
    if not words:
        return ""
    installer = installer_of(words)
    if installer and {"install", "sync", "uv-sync", "download", "wheel"} & set(installer[1]):
        return "List the packages under `wheels`."
    text = " ".join([posixpath.basename(words[0]), *words[1:]])
    if inner := re.match(r"(?s)(?:ba)?sh -\w*c (.*)", text):
        parts = re.split(r"&&|[;|\n]", inner[1])
        return next(filter(None, (network_advice(part.split()) for part in parts)), "")
    return next((advice for form, advice in _ADVICE.items() if re.match(form, text, re.S)), "")
