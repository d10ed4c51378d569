"""Debian 12 standing in for Ubuntu 22.04."""

from verlforge.core.host.settings import load_settings
from verlforge.download.transfer import Client
from verlforge.lock.debs import mirror_to_resolve_with


class DebianAsUbuntu(dict):
    """A server's files. Debs that it lacks come from this machine's Debian mirror."""

    def __init__(self, folder):
        self._folder, self._settings = folder, load_settings()

    def from_debian(self, path):
        settings, copy = self._settings, self._folder / path.replace("/", "_")
        client = Client(settings.ca_bundle, settings.debian_proxy)
        client.save(f"{mirror_to_resolve_with(settings)}/{path}", copy)
        content = copy.read_bytes()
        copy.unlink()
        return content

    def get(self, path, default=None):
        if path.startswith("/ubuntu/pool/") and path not in self:
            return self.from_debian(path.removeprefix("/ubuntu/"))
        return super().get(path, default)
