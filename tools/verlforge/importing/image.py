"""Describes an existing image by its packages and its settings."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from debian.deb822 import Deb822

from verlforge.audit.files import Files
from verlforge.config.requirements.entries import git_url
from verlforge.config.requirements.model import Line
from verlforge.importing import settings
from verlforge.importing.choices import Choices, choose_apt, choose_vendor, choose_version
from verlforge.importing.draft import Draft, Kind
from verlforge.importing.installed import add_installed
from verlforge.importing.python_packages import Install
from verlforge.importing.secrets import holds_secret
from verlforge.importing.system import DOCKERS_PATH, Python, System
from verlforge.lock.provided import Provided

_KEYS = {"Entrypoint": "entrypoint", "Cmd": "cmd", "User": "user", "StopSignal": "stop_signal"}
_OWN_LABELS = ("verlforge.", "org.opencontainers.image.base.", "org.opencontainers.image.title")
_ONLY_SETTINGS = (
    r"(ARG|CMD|ENTRYPOINT|ENV|EXPOSE|HEALTHCHECK|LABEL|MAINTAINER|SHELL|STOPSIGNAL|USER|VOLUME"
    r"|WORKDIR) "
)


def from_image(system: System, workspace: Path, choices: Choices) -> tuple[Draft, list[Install]]:
    draft, origin, files = Draft(), system.reference, system.files
    assert files
    found = (system.python(name, system.env["PATH"]) for name in ("python3", "python"))
    python = next(filter(None, found), None)
    choose_version(draft, choices, python.version if python else "", origin)
    choose_apt(draft, choices, system.release(), origin)
    draft.add("debs", *sorted(_chosen_debs(files)))
    lines = _frozen(system, files, python) if python else ()
    install = add_installed(draft, lines, workspace, origin)
    _settings(draft, system)
    choose_vendor(draft, choices, system.env, origin)
    advice = (
        "The stack installs the debs that were asked for by name, at today's versions, and the "
        "Python packages at their versions, into conda's Python in /opt/conda. A package from a "
        "private index needs `indexes`. To keep the whole image instead, name it as `base`."
    )
    draft.note(Kind.DIFFERS, origin, "The packages", advice)
    for file in ["/etc/apt/sources.list", *files.children("/etc/apt/sources.list.d")]:
        for url in re.findall(r"(?m)^(?:deb\b.*?|URIs: *)(https?://\S+)", files.text(file)):
            if not re.search(r"//[^/]*(debian|ubuntu)|/debian(-security)?/?$", url):
                advice = "If any of `debs` came from it, add it under `apt.repositories`."
                draft.note(Kind.TO_DO, f"{origin}: {file}", url, advice)
    _history(draft, system)
    return draft, [install]


def _chosen_debs(files: Files) -> Iterator[str]:
    def paragraphs(path: str) -> Iterator[Deb822]:
        return Deb822.iter_paragraphs(files.text(path).splitlines(), use_apt_pkg=False)

    states = paragraphs("/var/lib/apt/extended_states")
    automatic = {each.get("Package") for each in states if each.get("Auto-Installed") == "1"}
    installed = [
        p for p in paragraphs("/var/lib/dpkg/status") if p.get("Status", "").endswith(" installed")
    ]
    relations = " , ".join(f"{p.get('Depends', '')},{p.get('Pre-Depends', '')}" for p in installed)
    needed = set(re.findall(r"(?:^|,)\s*(lib[\w.+-]+)", relations))
    for deb in installed:
        is_basic = deb.get("Essential") == "yes" or deb.get("Priority") == "required"
        # A library that another deb needs comes with that deb, even if its name has changed.
        is_implied = deb["Package"] in needed and not deb["Package"].endswith("-dev")
        if not (is_basic or is_implied or deb["Package"] in automatic):
            yield deb["Package"]


def _frozen(system: System, files: Files, python: Python) -> Iterator[Line]:
    for folder in system.distributions(python):
        text = files.text(f"{folder}/METADATA") or files.text(f"{folder}/PKG-INFO")
        found, origin = (
            Provided.from_metadata(text or files.text(folder)),
            f"{system.reference}: {folder}",
        )
        try:
            direct = dict(json.loads(files.text(f"{folder}/direct_url.json")))
        except (ValueError, TypeError):
            direct = {}
        is_condas = files.text(f"{folder}/INSTALLER").strip() == "conda"
        if found.name in ("none", "pip"):  # Every stack has pip.
            continue
        if is_condas or "url" not in direct:
            yield Line(f"{found.name}=={found.version}", origin)
        elif commit := direct.get("vcs_info", {}).get("commit_id"):
            yield Line(
                f"{found.name} @ {git_url(direct['url'], commit, direct.get('subdirectory'))}",
                origin,
            )
        else:
            yield Line(f"{found.name} @ {direct['url']}", origin)


def _settings(draft: Draft, system: System) -> None:
    given, origin, env = system.settings, system.reference, system.env
    draft.keys["env"] = own = settings.stack_env(draft, env, dict.fromkeys(env, origin), {})
    folders = [f for f in own.pop("PATH", "").split(":") if f not in DOCKERS_PATH.split(":")]
    if folders := [folder for folder in folders if folder not in ("", "/opt/conda/bin")]:
        own["PATH"] = ":".join([*folders, "${PATH}"])
    for field, key in _KEYS.items():
        if holds_secret(" ".join(value) if isinstance(value := given.get(field), list) else ""):
            draft.note(Kind.TO_DO, origin, field, settings.SECRET_FIX)
        elif value:
            draft.keys[key] = value
    if given.get("WorkingDir") not in (None, "", "/"):
        draft.keys["workdir"] = settings.literal(given["WorkingDir"])
    draft.add("expose", *given.get("ExposedPorts") or ())
    draft.add("volumes", *given.get("Volumes") or ())
    for name, text in (given.get("Labels") or {}).items():
        if name.startswith(_OWN_LABELS):
            draft.note(Kind.NOT_NEEDED, origin, f"the label {name}")
        elif (plain := settings.public(draft, origin, name, text)) is not None:
            draft.keys.setdefault("labels", {})[name] = plain
    if given.get("Healthcheck"):
        draft.note(Kind.TO_DO, origin, "HEALTHCHECK", settings.HEALTHCHECK_FIX)
    if not re.fullmatch(r"(root|\d*)(:.*)?", user := given.get("User") or ""):
        advice = "Add a `run` step that makes this user, such as `useradd --create-home NAME`."
        draft.note(Kind.TO_DO, origin, f"user: {user}", advice)


def _history(draft: Draft, system: System) -> None:
    advice = (
        "Only packages and settings are imported. Add any other file that this step made under "
        "`copy`, or its command under `run`."
    )
    steps = system.config.get("history") or [{}]
    for number, step in enumerate(steps, 1):
        text = str(step.get("created_by") or "A step that the image does not describe")
        # Docker records the values of all build arguments before the command.
        text = re.sub(r"(?s)^(RUN )?\|\d+ .*?(?=/bin/(ba)?sh )", "", text)
        text = re.sub(r"^(RUN )?/bin/sh -c (#\(nop\) +)?", "", text)
        if not (step.get("empty_layer") or re.match(_ONLY_SETTINGS, text)):
            is_plain = not (holds_secret(text) or re.match(r"(RUN )?\|\d", text))
            quote = text if is_plain else "A step with credentials or build arguments"
            draft.note(Kind.TO_DO, f"{system.reference}: step {number}", quote, advice)
