"""Sends requests to one registry. It logs in, renews tokens and waits as long as it is asked to."""

import base64
import logging
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.utils import parse_dict_header

from verlforge.core.errors import UserError
from verlforge.core.image_reference import is_local
from verlforge.core.urls import for_log
from verlforge.download.transfer import failure_cause, retry_policy
from verlforge.download.upload.logins import Login

RETRIES = 6
_TIMEOUT_S = (30, 600)  # A registry is silent while it hashes or moves a large blob.
_LOGINS = 3
_DENIED = (401, 403)
_TLS_FIX = "check the registry's name and the network. For a registry without TLS, add --insecure."


class ConnectionLostError(UserError):
    """The request may or may not have taken effect."""


class RegistrySession:
    def __init__(
        self, registry: str, login: Callable[[], Login], insecure: bool, ca_bundle: str = ""
    ) -> None:
        self.registry, self._login = registry, login
        self.retry = retry_policy(RETRIES, 0.5).new(allowed_methods=("GET", "HEAD", "POST", "PUT"))
        self._verify = not insecure and (ca_bundle or True)
        if insecure:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        self._session = requests.Session()
        self._authorizations: dict[str, str] = {}
        self._lock = threading.Lock()
        self._url = f"https://{registry}"
        if (insecure or is_local(registry)) and not self._speaks_tls():
            self._url = f"http://{registry}"
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=self.retry, pool_maxsize=16))

    def request(
        self,
        method: str,
        location: str,
        scope: str,
        headers: Mapping[str, str] | None = None,
        data: bytes | Iterable[bytes] = b"",
    ) -> requests.Response:
        """`scope` lists the rights that the request needs. `data` may be read several times."""
        url = urljoin(self._url, location)
        # An upload may go on at a storage server, which must not get the registry's login.
        is_own = urlsplit(url).hostname == urlsplit(self._url).hostname
        for logins in range(_LOGINS + 1):
            used = self._authorizations.get(scope, "") if is_own else ""
            response = self._send(method, url, used, headers=headers, data=data)
            if response.status_code != requests.codes.unauthorized or not is_own:
                break
            with self._lock:  # Of the threads whose token has expired, one gets the next.
                if logins < _LOGINS and self._authorizations.get(scope, "") == used:
                    self._authorizations[scope] = self._authorize(response, scope)
                    if self._authorizations[scope] == used:
                        break
        return response

    def refusal(self, response: requests.Response, action: str) -> UserError:
        said = ""
        try:
            said = "; ".join(f"{e['code']}: {e.get('message')}" for e in response.json()["errors"])
        except (ValueError, LookupError, TypeError):
            said = response.reason
        if (status := response.status_code) in _DENIED:
            fix = f"run `docker login {self.registry}` as a user who may push to that repository."
        elif status in self.retry.status_forcelist:
            fix = "push again when the registry has recovered. The blobs that have arrived stay."
        else:
            fix = "check that the repository exists, takes OCI images and lets that tag be set."
        said = re.sub(r"[^ -~]", " ", str(said))[:300]
        return UserError(f"{self.registry} refused to {action} (HTTP {status}, {said}).", fix)

    def _speaks_tls(self) -> bool:
        try:
            self._session.get(f"{self._url}/v2/", verify=self._verify, timeout=_TIMEOUT_S[0])
        except requests.RequestException as error:
            return "CERTIFICATE_VERIFY_FAILED" in str(error)
        return True

    def _send(self, method: str, url: str, authorization: str, **options: Any) -> requests.Response:
        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers.update({"Authorization": authorization} if authorization else {})
            return request

        logging.getLogger(__name__).info(f"Requesting {method} {for_log(url)}")
        try:
            return self._session.request(
                method, url, auth=authorize, verify=self._verify, timeout=_TIMEOUT_S, **options
            )
        except requests.RequestException as error:
            problem = f"cannot push to {self.registry}: {failure_cause(error)}."
            raise ConnectionLostError(problem, _TLS_FIX) from error

    def _authorize(self, challenge: requests.Response, scope: str) -> str:
        """The login is looked up each time, because a credential helper's answer also expires."""
        scheme, _, text = challenge.headers.get("WWW-Authenticate", "").partition(" ")
        login, asked = self._login(), parse_dict_header(text)  # type: ignore[no-untyped-call]
        pair = base64.b64encode(f"{login.user}:{login.secret}".encode()).decode()
        basic = f"Basic {pair}" if login.secret else ""
        if login.bearer_token:
            return f"Bearer {login.bearer_token}"
        if scheme.lower() != "bearer" or not (realm := asked.get("realm")):
            return basic
        if self._url.startswith("https:") and not realm.startswith("https:") and self._verify:
            raise UserError(
                f"{self.registry} asks for your login at {for_log(realm)}, which has no TLS.",
                "have the registry's token service use HTTPS, or add --insecure.",
            )
        fields = {"service": asked.get("service", "")}
        if login.is_refresh_token:
            form = {"grant_type": "refresh_token", "refresh_token": login.secret, "scope": scope}
            response = self._send(
                "POST", realm, "", data=fields | form | {"client_id": "verlforge"}
            )
        else:
            response = self._send("GET", realm, basic, params={**fields, "scope": scope.split()})
        try:
            answer = response.json()
            return f"Bearer {answer.get('token') or answer['access_token']}"
        except (ValueError, LookupError, AttributeError):
            raise self.refusal(response, f"give a token for {scope}") from None
