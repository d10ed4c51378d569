"""Signs with cosign, which gets only the bytes to sign and asks no transparency log.

The formats are those that cosign has had since its first release, which admission controllers read.
"""

import base64
import getpass
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from verlforge.core import process
from verlforge.core.errors import UserError
from verlforge.core.host.settings import revealed
from verlforge.download.toolchain.on_demand import locked_program
from verlforge.oci.manifest import canonical_json
from verlforge.oci.supply.artifacts import KEY_ANNOTATION, Signed

_SIGNATURE = "dev.cosignproject.cosign/signature"
_IN_TOTO = "application/vnd.in-toto+json"
_PASSWORD, _KEY_TEXT = "COSIGN_PASSWORD", "VERLFORGE_SIGNING_KEY"
_OFFLINE = ("--use-signing-config=false", "--new-bundle-format=false", "--tlog-upload=false")
_NEW_KEY = "`tools/bazel run //tools:cosign -- generate-key-pair` makes one."


class Signer:
    def __init__(self, key: str, located: Callable[[str], Path]) -> None:
        """`located` gives the file for a path that the user wrote."""
        self._env, self._key = revealed(os.environ), key
        if key.startswith("env://") or not re.match(r"[a-z0-9]+://|pkcs11:", key):
            self._env[_KEY_TEXT], self._key = self._key_text(key, located), f"env://{_KEY_TEXT}"
            if _PASSWORD not in self._env:
                prompt = f"The password of {key}: "
                self._env[_PASSWORD] = getpass.getpass(prompt) if sys.stdin.isatty() else ""
        self._cosign = locked_program("cosign")
        result = process.run([self._cosign, "public-key", "--key", self._key], env=self._env)
        if "decryption failed" in result.stderr:
            raise UserError(
                f"the password does not open the key {key}.", f"set {_PASSWORD} to its password."
            )
        public = result.check(f"cosign cannot use the key {key}", f"name another. {_NEW_KEY}")
        self._annotations = {KEY_ANNOTATION: hashlib.sha256(public.encode()).hexdigest()}

    def signature(self, repository: str, digest: str) -> Signed:
        claim = {
            "identity": {"docker-reference": repository},
            "image": {"docker-manifest-digest": digest},
            "type": "cosign container image signature",
        }
        payload = canonical_json({"critical": claim, "optional": None})
        annotations = self._annotations | {_SIGNATURE: self._sign(payload)}
        return Signed(payload, "application/vnd.dev.cosign.simplesigning.v1+json", annotations)

    def attestation(self, statement: Mapping[str, Any]) -> Signed:
        """Puts an in-toto statement into a DSSE envelope."""
        payload, kind = canonical_json(statement), _IN_TOTO.encode()
        signature = self._sign(b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload))
        envelope = {
            "payloadType": _IN_TOTO,
            "payload": base64.b64encode(payload).decode(),
            "signatures": [{"keyid": "", "sig": signature}],
        }
        annotations = {_SIGNATURE: "", "predicateType": statement["predicateType"]}
        media_type = "application/vnd.dsse.envelope.v1+json"
        return Signed(canonical_json(envelope), media_type, self._annotations | annotations)

    def _sign(self, content: bytes) -> str:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            command = ["sign-blob", "--key", self._key, "--yes", *_OFFLINE, file.name]
            result = process.run([self._cosign, *command], env=self._env)
        return result.check("cosign could not sign", "check that you may use the key.").strip()

    def _key_text(self, key: str, located: Callable[[str], Path]) -> str:
        """No error shows a key, even one that was given in place of its name."""
        if "-----" in key or "\n" in key:
            raise UserError(
                "--sign was given a key's text. Bazel may have logged it, so replace that key.",
                "put the key into a variable, and write --sign env://VARIABLE.",
            )
        if key.startswith("env://"):
            if not (text := self._env.get(name := key.removeprefix("env://"), "")):
                raise UserError(f"--sign {key}: {name} is not set.", "export it with the key.")
        else:
            try:
                text = located(key).read_text("utf-8-sig", "replace")
            except OSError as error:
                problem = f"--sign {key!r}: {error.strerror}."
                raise UserError(problem, f"name a private key's file. {_NEW_KEY}") from error
        if not re.search("BEGIN ENCRYPTED (SIGSTORE|COSIGN) PRIVATE KEY", text):
            raise UserError(
                f"--sign {key}: this is not a private key in cosign's format.",
                f"name cosign.key, not cosign.pub. {_NEW_KEY} `import-key-pair` converts others.",
            )
        return text
