"""Translates the commands of pip and uv."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from verlforge.importing.draft import Kind
from verlforge.importing.options import UntranslatableError, split_options
from verlforge.importing.python_packages import Install, PythonPackages, remote_requirement

_LONG_NAMES = {"-r": "--requirement", "-c": "--constraint", "-e": "--editable", "-U": "--upgrade"}
_LONG_NAMES |= {"-i": "--index-url", "-f": "--find-links", "-t": "--target", "-p": "--python"}
_LONG_NAMES |= {"-C": "--config-settings", "--default-index": "--index-url"}
_LONG_NAMES |= {"--index": "--extra-index-url", "--no-dependencies": "--no-deps"}
_LONG_NAMES |= {"--requirements": "--requirement", "--constraints": "--constraint"}
_IGNORED_WITH_VALUE = {"--cache-dir", "--timeout", "--default-timeout", "--retries", "--log"}
_IGNORED_WITH_VALUE |= {"--progress-bar", "--root-user-action", "--link-mode", "--only-binary"}
_IGNORED_WITH_VALUE |= {
    "--python",
    "--index-strategy",
    "--upgrade-strategy",
    "--resume-retries",
    "--exists-action",
    "--keyring-provider",
    "--use-feature",
}
_CONNECTION = {"--trusted-host", "--proxy", "--cert", "--client-cert", "--allow-insecure-host"}
_WITH_VALUE = {*_LONG_NAMES.values(), *_IGNORED_WITH_VALUE, *_CONNECTION} - {
    "--upgrade",
    "--no-deps",
}
_WITH_VALUE |= {"--no-binary", "--prefix", "--root", "--global-option", "--install-option", "--src"}
_WITH_VALUE |= {"--abi", "--implementation", "--report", "--exclude-newer", "--resolution"}
_WITH_VALUE |= {"--build-constraint", "--upgrade-package", "--uploaded-prior-to", "--package"}
_WITH_VALUE |= {"--extra", "--group", "--override", "--torch-backend", "--platform", "--project"}
_WITH_VALUE |= {"--config-setting", "--prerelease", "--python-version", "--no-install-package"}
_IGNORED = re.compile(
    r"-[qvyIn]|--(quiet|verbose|yes|no-cache(-dir)?|system|break-system-packages|no-input|no-color"
    r"|disable-pip-version-check|no-warn-[\w-]+|(no-)?compile(-bytecode)?|require-hashes|isolated"
    r"|prefer-binary|(force-)?reinstall|ignore-installed|use-pep517|frozen|locked|no-editable"
    r"|no-progress|active|inexact)"
)
_RECIPE = "If the package needs it, make it a native package, whose recipe says how to build it."
_ADVICE = {
    "--find-links": "Name each wheel under `wheels` as NAME @ https://HOST/FILE.whl.",
    "--pre": "Ask for each pre-release by its version, as in NAME>=2.0rc1.",
    **dict.fromkeys(("--no-binary", "--no-build-isolation", "--config-settings"), _RECIPE),
    **dict.fromkeys(_CONNECTION, "Set it in pip's configuration on the machines that build."),
}
_INDEX_VARIABLES = {"PIP_INDEX_URL": False, "UV_INDEX_URL": False, "UV_DEFAULT_INDEX": False}
_INDEX_VARIABLES |= {"PIP_EXTRA_INDEX_URL": True, "UV_EXTRA_INDEX_URL": True, "UV_INDEX": True}
Locate = Callable[[str], Path | str]
"""Gives a path's source in the workspace, or the git URL that it was cloned from."""


def installer_of(words: Sequence[str]) -> tuple[str, list[str]] | None:
    """Returns the program that tells which Python is meant, and pip's or uv's own arguments."""
    name = posixpath.basename(words[0])
    if re.fullmatch(r"pip[\d.]*", name):
        return words[0], list(words[1:])
    if name == "uv" and words[1:2] in (["pip"], ["sync"]):
        return "python3", ["uv-sync", *words[2:]] if words[1] == "sync" else list(words[2:])
    if re.fullmatch(r"python[\d.]*", name):
        if list(words[1:3]) == ["-m", "pip"]:
            return words[0], list(words[3:])
        if list(words[1:3]) in (["setup.py", "bdist_wheel"], ["-m", "build"]):
            return words[0], ["wheel"]
        if list(words[1:3]) in (["setup.py", "install"], ["setup.py", "develop"]):
            return words[0], ["install", *words[3:], *["-e"] * (words[2] == "develop"), "."]
    return None


@dataclass
class PipCommands:
    packages: PythonPackages
    configured: dict[str, str] = field(default_factory=dict)
    """What pip.conf says, as variables."""

    def configure(self, text: str) -> bool:
        """Takes the indexes from the text of a pip.conf."""
        found = re.findall(r"\b((?:extra-)?index-url)[ =:]+((?:\s*https?://[^\s\\]+)+)", text)
        self.configured |= {f"PIP_{key.upper().replace('-', '_')}": urls for key, urls in found}
        return bool(found)

    def translate(
        self, words: list[str], env: Mapping[str, str], locate: Locate, origin: str, quote: str
    ) -> bool:
        """Returns False for a command that should run as it is."""
        options, rest = split_options(words, _WITH_VALUE, _LONG_NAMES)
        action, names, draft = "".join(rest[:1]), rest[1:], self.packages.draft
        if action == "cache":
            draft.note(Kind.NOT_NEEDED, origin, quote)
        elif action == "config" and self.configure(" ".join(words)):
            draft.note(
                Kind.DIFFERS, origin, quote, "It applies to the stack, not to pip in the image."
            )
        elif action == "uninstall" and "--requirement" not in dict(options):
            for name in names:
                self.packages.uninstall(name, origin)
        elif action in ("install", "sync", "uv-sync"):
            if action == "sync":
                options, names = [*options, *(("--requirement", name) for name in names)], []
            install = self._install_of(options, {**self.configured, **env}, origin, quote)
            if action == "uv-sync":
                self._sync(options, locate, install)
            else:
                self._install(options, names, locate, install)
        elif action in ("download", "wheel", "compile"):
            raise UntranslatableError(
                "A stack fetches and builds packages itself. List them under `wheels`, or your "
                "own project under `native`."
            )
        else:
            return False
        return True

    def _install_of(
        self, options: list[tuple[str, str]], env: Mapping[str, str], origin: str, quote: str
    ) -> Install:
        given = dict(options)
        install = Install(origin, "--no-deps" in given, "--upgrade" in given)
        for name, is_extra in _INDEX_VARIABLES.items():
            for url in env.get(name, "").split() if is_extra or "--index-url" not in given else ():
                install.indexes[re.sub(r"^[\w-]+=", "", url)] = is_extra
        for name, value in options:
            if name in ("--index-url", "--extra-index-url"):
                install.indexes[re.sub(r"^[\w-]+=", "", value)] = name != "--index-url"
        for name in ("PIP_CONSTRAINT", "PIP_FIND_LINKS", "PIP_NO_DEPS", "PIP_PRE", "UV_OVERRIDE"):
            if env.get(name):
                advice = f"Locking does not follow {name}. Say the same in the stack."
                self.packages.draft.note(Kind.TO_DO, origin, quote, advice)
        return install

    def _install(
        self, options: list[tuple[str, str]], names: list[str], locate: Locate, install: Install
    ) -> None:
        draft, packages = self.packages.draft, self.packages
        for name, value in [*(("", name) for name in names), *options]:
            try:
                if name in ("", "--editable"):
                    self._requirement(value, locate, install)
                elif name == "--requirement":
                    packages.add_file(_in_workspace(locate, value), install)
                elif name in ("--constraint", "--override"):
                    packages.add_limits(f"{name[2:]}s", _in_workspace(locate, value), install)
                else:
                    self._other_option(name, value, install)
            except UntranslatableError as error:
                draft.note(Kind.TO_DO, install.origin, f"pip install {name} {value}", str(error))
                continue
            if name == "--editable":
                advice = "It is installed as a copy, so editing it in a container has no effect."
                draft.note(Kind.DIFFERS, install.origin, f"pip install -e {value}", advice)
        packages.installs.append(install)

    def _other_option(self, name: str, value: str, install: Install) -> None:
        draft, handled = self.packages.draft, ("--no-deps", "--upgrade", *_IGNORED_WITH_VALUE)
        if name == "--user":
            advice = "The packages are installed for all users, and not into ~/.local."
            draft.note(Kind.DIFFERS, install.origin, "pip install --user", advice)
        elif not (name in handled or name.endswith("index-url") or _IGNORED.fullmatch(name)):
            advice = f"A stack has no such option, so it is left out. {_ADVICE.get(name, '')}"
            draft.note(Kind.TO_DO, install.origin, f"{name} {value}", advice)

    def _requirement(self, text: str, locate: Locate, install: Install) -> None:
        local = re.fullmatch(r"(?:file://)?((?:\.|/|[\w.-]+/)[^\[@]*|[^@:]*\.whl)(\[.*\])?", text)
        if not local:
            self.packages.add(remote_requirement(text, install), install)
        elif re.search(r"\.(whl|zip|tar\.gz)$", local[1]):
            raise UntranslatableError(
                "A lock cannot point to a package file on disk. Name its URL under `wheels`, or "
                "its source under `native`."
            )
        elif isinstance(source := locate(local[1]), Path):
            self.packages.add_project(source, local[2] or "", install)
        else:
            requirement = remote_requirement(source, install)
            requirement.extras = Requirement(f"name{local[2] or ''}").extras
            self.packages.add(requirement, install)

    def _sync(self, options: list[tuple[str, str]], locate: Locate, install: Install) -> None:
        given = dict(options)
        folder = given.get("--project", ".")
        file = _in_workspace(locate, f"{folder}/pyproject.toml")
        extras = [value for name, value in options if name == "--extra"]
        groups = [value for name, value in options if name == "--group"]
        has_dev = re.search(r"(?m)^(dev|dev-dependencies) *=", file.read_text("utf-8", "replace"))
        if has_dev and not {"--no-dev", "--no-default-groups"} & given.keys():
            groups.append("dev")
        lock = file.with_name("uv.lock")
        self.packages.add_file(lock if lock.is_file() else file, install, extras, groups)
        is_package = "[build-system]" in file.read_text("utf-8", "replace")
        if is_package and not {"--no-install-project", "--no-install-workspace"} & given.keys():
            self.packages.add_project(file.parent, "", install)
        for name, value in options:
            if not re.fullmatch(
                "--(extra|group|project|no-(dev|default-groups|install-(project|workspace)))", name
            ):
                self._other_option(name, value, install)
        advice = "The packages go into the image's Python. There is no .venv for `uv run` to use."
        self.packages.draft.note(Kind.DIFFERS, install.origin, "uv sync", advice)
        self.packages.installs.append(install)


def _in_workspace(locate: Locate, path: str) -> Path:
    if "://" in path or not isinstance(source := locate(path), Path):
        raise UntranslatableError(
            "Save this file in the workspace, and list it under `requirements`."
        )
    return source
