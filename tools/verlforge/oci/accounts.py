"""Turns the names of users and groups into numbers, by an image's /etc/passwd and /etc/group."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from verlforge.core.errors import UserError
from verlforge.oci.merged import text_of


class Account(NamedTuple):
    uid: int
    gid: int
    home: str


class Accounts:
    def __init__(self, trees: Sequence[Path]) -> None:
        users = re.findall(
            r"(?m)^([^:\n]+):[^:\n]*:([0-9]+):([0-9]+):[^:\n]*:([^:\n]*)",
            text_of(trees, "etc/passwd"),
        )
        groups = re.findall(r"(?m)^([^:\n]+):[^:\n]*:([0-9]+)", text_of(trees, "etc/group"))
        # Of two lines for one name or number, the first counts.
        self.users = {name: Account(int(u), int(g), home) for name, u, g, home in reversed(users)}
        self._by_uid = {account.uid: account for account in self.users.values()}
        self._groups = {name: int(gid) for name, gid in reversed(groups)}

    def find(self, text: str) -> Account | None:
        """Reads USER[:GROUP] as Docker does. A number needs no entry; its group is then root."""
        user, _, group = text.partition(":")
        if user.isdecimal():
            account: Account | None = self._by_uid.get(int(user), Account(int(user), 0, "/"))
        else:
            account = self.users.get(user)
        if not (account and group):
            return account
        gid = int(group) if group.isdecimal() else self._groups.get(group)
        return None if gid is None else account._replace(gid=gid)

    def owner(self, text: str) -> tuple[int, int] | None:
        """As with COPY --chown, a missing group has the user's number."""
        account = self.find(text)
        return (account.uid, account.gid if ":" in text else account.uid) if account else None

    def require(self, text: str, where: str, fix: str) -> Account:
        if account := self.find(text):
            return account
        user, _, group = text.partition(":")
        missing = f"group {group}" if self.find(user) else f"user {user}"
        raise UserError(f"{where}: the image has no {missing}.", fix)
