"""Talks to the Hugging Face hub."""

import contextlib
import logging
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from verlforge.core.errors import UserError
from verlforge.core.files import sha256_of
from verlforge.core.host.settings import HostSettings
from verlforge.core.mirror_folder import MirrorFolder
from verlforge.core.model_pin import Pin, PinnedFile
from verlforge.core.urls import for_log, without_credentials
from verlforge.download.http_failures import server_fix

# No loader reads these, and copies in a CI cache often lack them.
_DOCUMENTS = (".git*", "*.md", "LICENSE*", "NOTICE*")
# `load_dataset` needs this file, whose header lists the data set's configurations and splits.
DATASET_CARD = "README.md"
_NOT_FOR_TORCH = (
    "onnx/*",
    "openvino/*",
    "coreml/*",
    "runs/*",
    "*.onnx",
    "*.gguf",
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "*.png",
    "*.jpg",
)
_PICKLES = ("*.bin", "*.bin.index.json", "*.pt", "*.pth")


class HubError(Exception):
    """A request to the hub failed."""

    def fix(self, otherwise: str) -> str:
        """Returns `otherwise` unless the cause lies with the server or the network."""
        # The hub answers 401 both for a gated repository and for one that does not exist.
        login_fix = (
            "check its name. If it is gated or private, set HF_TOKEN to a token with access."
        )
        return server_fix(str(self), "HF_ENDPOINT", login_fix) or otherwise


class Hub:
    """Downloads go to verlforge's cache folder. The user's own Hugging Face cache is only read."""

    def __init__(self, settings: HostSettings) -> None:
        # The library reads these when it is imported, so each method imports it for itself.
        os.environ.update(settings.environment, HF_HUB_DISABLE_TELEMETRY="1")
        os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
        if settings.ca_bundle:
            os.environ["SSL_CERT_FILE"] = settings.ca_bundle
        self._environment = settings.environment
        self._downloads = Path(settings.cache_dir, "hub")
        self.mirror = MirrorFolder.configured(settings.environment)
        self.url = settings.environment.get("HF_ENDPOINT", "https://huggingface.co")

    def user_cache(self) -> Path:
        env = self._environment
        caches = env.get("XDG_CACHE_HOME") or Path(env.get("HOME", "/"), ".cache")
        home = env.get("HF_HOME") or Path(caches, "huggingface")
        return Path(env.get("HF_HUB_CACHE") or Path(home, "hub"))

    def download(self, kind: str, name: str, commit: str, path: str) -> Path:
        from huggingface_hub import hf_hub_download

        with _request(f"{self.url}/{name}/resolve/{commit}/{path}"):
            return Path(
                hf_hub_download(
                    name,
                    path,
                    repo_type=kind,
                    revision=commit,
                    cache_dir=self._downloads,
                    endpoint=self.url,
                )
            )

    def pin(self, kind: str, name: str, revision: str) -> Pin:
        from huggingface_hub import HfApi, RepoFile

        api = HfApi(endpoint=self.url)
        try:
            with _request(f"{self.url}/api/{kind}s/{name}/revision/{revision}"):
                commit = str(api.repo_info(name, repo_type=kind, revision=revision).sha)
                tree = api.list_repo_tree(name, repo_type=kind, revision=commit, recursive=True)
                listed = {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}
            files = []
            for path in _needed(kind, sorted(listed)):
                # The hub tells the SHA-256 of large files only.
                lfs = listed[path].lfs
                sha256 = lfs.sha256 if lfs else sha256_of(self.download(kind, name, commit, path))
                files.append(PinnedFile(path, listed[path].size, sha256))
        except HubError as error:
            raise UserError(
                without_credentials(f"cannot lock the {kind} {name} at {self.url}: {error}"),
                error.fix("correct its name or revision in ci/verl_config.yml or ci/suites.yaml."),
            ) from error
        return Pin(kind, name, commit, files)


def _needed(kind: str, paths: list[str]) -> list[str]:
    unwanted = list(_DOCUMENTS)
    if kind == "model":
        unwanted += _NOT_FOR_TORCH
        unwanted += _PICKLES if any(path.endswith(".safetensors") for path in paths) else ()
    kept = [path for path in paths if not any(fnmatchcase(path, pattern) for pattern in unwanted)]
    card = [DATASET_CARD] if kind == "dataset" and DATASET_CARD in paths else []
    return sorted([*kept, *card])


@contextlib.contextmanager
def _request(url: str) -> Iterator[None]:
    """Logs a request that the hub's library makes, and turns its errors into a HubError."""
    logging.getLogger(__name__).info(f"Requesting {for_log(url)}")
    try:
        yield
    except Exception as error:  # The library's errors and its HTTP client's share no other base.
        # The library reports a failed download as a file that its cache lacks.
        cause = (isinstance(error, FileNotFoundError) and error.__cause__) or error
        text = f"{type(cause).__name__}: {str(cause).partition('\n')[0]}"
        raise HubError(without_credentials(text)) from error
