"""Translates apt's commands, and the lines that add a repository to apt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from verlforge.config.fields import DebRequest
from verlforge.importing.draft import Draft, Kind, name_of_server
from verlforge.importing.options import UntranslatableError, split_options
from verlforge.importing.secrets import without_login

_DEB = TypeAdapter[str](DebRequest)
_LONG_NAMES = {"-o": "--option", "-t": "--target-release", "-c": "--config-file"}
_SOURCE = re.compile(r"\bdeb +(?:\[[^\]]*\] +)?(https?://[^\s\\]+) +([\w./+-]+)((?: +[\w-]+)*)")
_KEY_PLACES = r"apt-key|--dearmor|/keyrings/|/trusted\.gpg"


@dataclass
class AptCommands:
    draft: Draft
    recommends: bool = True
    _keys: list[str] = field(default_factory=list)
    _sources: list[tuple[str, re.Match[str]]] = field(default_factory=list)
    _pins: list[tuple[str, str]] = field(default_factory=list)

    def translate(self, words: Sequence[str], origin: str, quote: str) -> bool:
        """Returns False for a command that should run as it is."""
        options, rest = split_options(words[1:], _LONG_NAMES.values(), _LONG_NAMES)
        action, names = "".join(rest[:1]), rest[1:]
        if action in ("update", "clean", "autoclean") or (action == "autoremove" and not names):
            self.draft.note(Kind.NOT_NEEDED, origin, quote)
        elif action == "install":
            self._install(names, options, origin, quote)
        elif action in ("remove", "purge", "autoremove"):
            return False
        elif action.endswith("upgrade"):
            raise UntranslatableError(
                "A stack keeps the base's debs. Name a newer base, or list those to upgrade under "
                "`debs`."
            )
        else:
            raise UntranslatableError("List the packages that it would install under `debs`.")
        return True

    def _install(
        self, names: list[str], options: list[tuple[str, str]], origin: str, quote: str
    ) -> None:
        suite = dict(options).get("--target-release")
        for name in names:
            name = re.sub(r":(amd64|all)\b", "", name)  # noqa: PLW2901
            try:
                deb = _DEB.validate_python(f"{name}/{suite}" if suite and "=" not in name else name)
            except ValidationError:
                advice = (
                    "`debs` takes only NAME, NAME=VERSION or NAME/SUITE, and no file or pattern. "
                    "List it so, and add its repository under `apt.repositories`."
                )
                self.draft.note(Kind.TO_DO, origin, f"apt-get install {name}", advice)
                continue
            for earlier in self.draft.keys.get("debs", []):
                if (
                    re.search("[=/]", deb)
                    and re.split("[=/]", earlier)[0] == re.split("[=/]", deb)[0]
                ):
                    self.draft.discard("debs", earlier)
            self.draft.add("debs", deb)
        if suite:
            self.draft.note(Kind.TO_DO, origin, quote, f"Add {suite} to `apt.suites`.")
        said = " ".join(map("=".join, options)).lower()
        if self.recommends and not re.search("no-install-recommends|recommends=(0|false)", said):
            advice = "A stack installs no recommended debs. Add those that you need to `debs`."
            self.draft.note(Kind.DIFFERS, origin, "apt-get install", advice)
            self.recommends = False

    def configure(self, text: str, origin: str) -> bool:
        """Takes a repository, a key or a priority from a command's expanded words."""
        text = text.replace("\\n", "\n")
        if "$(" in re.sub(r"\[[^\]]*\]", "", text):
            return False
        if re.search("/etc/apt/sources|apt-repository", text) and not re.match(r"sed\b", text):
            self._sources += (found := [(origin, line) for line in _SOURCE.finditer(text)])
            return bool(found)
        if "/etc/apt/preferences" in text and re.search(
            r"Package: \*\s[^*]*Pin-Priority: \d", text
        ):
            self._pins.append((origin, text))
            return True
        if re.search(_KEY_PLACES, text) and (url := re.search(r"https?://\S+", text)):
            self._keys.append(without_login(url[0]))
            return True
        return False

    def has_key(self, path: str) -> bool:
        """Says whether a path is that of a key, which the stack installs in its own way."""
        return bool(self._keys and re.search(_KEY_PLACES, path))

    def repositories(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for origin, line in self._sources:
            url = without_login(line[1]).rstrip("/")
            host, path = urlsplit(url)[1:3]
            keys = [key for key in self._keys if urlsplit(key).netloc == host]
            # A mirror of the distribution is not signed with a third party's key.
            keys = keys or ([] if re.fullmatch("/(ubuntu|debian)[a-z-]*", path) else self._keys)
            if not keys:
                advice = (
                    "Unless it only mirrors the distribution, add it under `apt.repositories`, "
                    "with the URL of its signing key as `key`."
                )
                self.draft.note(Kind.TO_DO, origin, line[0], advice)
                continue
            entry: dict[str, Any] = {"url": url, "suite": line[2], "key": keys[-1]}
            entry |= (
                {"components": line[3].split()} if line[3].split() not in ([], ["main"]) else {}
            )
            for _, text in self._pins:
                if host in text and (priority := re.search(r"Pin-Priority: (\d+)", text)):
                    entry["priority"] = int(priority[1])
            name = (*re.findall(r"[A-Za-z][\w-]*", path, re.ASCII), name_of_server(url))[0]
            is_taken = name in found or name in ("debian", "ubuntu")
            found[f"{name}-{len(found) + 1}" if is_taken else name] = entry
        for origin, text in self._pins:
            if not any(urlsplit(entry["url"]).netloc in text for entry in found.values()):
                advice = "Set `priority` for this repository under `apt.repositories`."
                self.draft.note(Kind.TO_DO, origin, text, advice)
        for key in set(self._keys) - {entry["key"] for entry in found.values()}:
            advice = "Add the repository that it signs under `apt.repositories`, with this `key`."
            self.draft.note(Kind.TO_DO, "apt", key, advice)
        return found
