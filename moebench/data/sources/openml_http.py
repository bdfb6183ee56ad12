"""Anonymous requests to OpenML, repeated for as long as a failure may pass."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from time import sleep
from typing import Any, TypeVar
from xml.etree import ElementTree

import requests
from urllib3.exceptions import MaxRetryError, ReadTimeoutError

from moebench.core.errors import UserError

_CONNECT_SECONDS = 4.0
_SILENT_SECONDS = 20.0
_PAUSES = (1, 2, 4)  # seconds before each further attempt
_LONGEST_PAUSE = 30  # whatever Retry-After asks for
_DOWN_AFTER = 2  # failed downloads in a row; a single one may be the fault of its file
_BUSY_CODE = "107"  # OpenML's "wait and try again", which need not come with a 5xx status
DAMAGED = "the download was cut short or damaged"

Content = TypeVar("Content")


@dataclass
class DownloadError(Exception):
    cause: str
    retries: int = len(_PAUSES)
    answered: bool = True  # if not, every further attempt may cost a timeout
    code: str | None = None  # OpenML's own
    retry_after: int = 0

    def __str__(self) -> str:
        return self.cause


@dataclass
class History:
    """What this process has met, so that a sweep does not wait anew for each data set."""

    online: bool = False
    failures: dict[str, list[DownloadError]] = field(default_factory=dict)  # since the last success


_history = History()


def fetch(url: str, service: str, accept: Callable[[bytes], Content]) -> Content:
    """What `accept` makes of the reply. It raises DownloadError for one that is damaged.

    Descriptions and each kind of file are a `service` of their own, because they go down apart.
    """
    site = "/".join(url.split("/")[:3])
    failures = _history.failures.setdefault(f"{service} at {site}", [])
    is_down = len(failures) >= _DOWN_AFTER
    if is_down and not failures[-1].answered:
        raise failures[-1]
    attempt = 0
    while True:
        try:
            content = accept(_get(url))
        except DownloadError as error:
            if is_down or attempt >= error.retries:
                if error.retries or not error.answered:
                    failures.append(error)
                else:  # a plain refusal shows that the service is up
                    failures.clear()
                raise
            sleep(max(_PAUSES[attempt], min(error.retry_after, _LONGEST_PAUSE)))
            attempt += 1
        else:
            failures.clear()
            return content


class _AnonymousSession(requests.Session):
    """Ignores .netrc. `trust_env = False` would also drop the user's proxy and certificates."""

    def __init__(self) -> None:
        super().__init__()
        self.auth = lambda request: request

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Adds nothing after a redirect either."""


def _get(url: str) -> bytes:
    timeout = _timeout()
    try:
        with _AnonymousSession() as session:
            reply = session.get(url, timeout=(min(_CONNECT_SECONDS, timeout), timeout))
    except (OSError, ValueError) as error:  # all that requests raises is one of the two
        raise _transport_error(error, timeout) from error
    _history.online = True
    if reply.status_code != 200:
        raise _server_error(reply)
    return reply.content


def _transport_error(error: Exception, timeout: float) -> DownloadError:
    reason = error.args[0] if error.args else None
    if isinstance(reason, ReadTimeoutError):
        return DownloadError(f"the server was silent for {timeout:g} s", retries=1, answered=False)
    if isinstance(reason, MaxRetryError):
        insecure = isinstance(error, requests.exceptions.SSLError)
        cause = "no secure connection could be made" if insecure else "the server cannot be reached"
        # A machine that has had no reply yet is most likely offline, and should say so at once.
        return DownloadError(cause, retries=len(_PAUSES) if _history.online else 0, answered=False)
    broken = requests.exceptions.ChunkedEncodingError | requests.exceptions.ContentDecodingError
    if isinstance(error, broken | requests.ConnectionError):
        return DownloadError(DAMAGED)
    return DownloadError(str(error).rstrip("."), retries=0)


def _server_error(reply: requests.Response) -> DownloadError:
    status, code, message = reply.status_code, None, None
    with suppress(ElementTree.ParseError):  # a gateway's page says no more than its status
        page = ElementTree.fromstring(reply.content)
        code, message = page.findtext("{*}code"), page.findtext("{*}message")
    message = " ".join((message or f"{status} {reply.reason}").split())
    may_pass = code == _BUSY_CODE or status in (408, 429) or status >= 500
    wait = reply.headers.get("Retry-After", "")
    return DownloadError(
        f"the server says {message!r}",
        retries=len(_PAUSES) if may_pass else 0,
        code=code,
        retry_after=int(wait) if wait.isdecimal() else 0,
    )


def _timeout() -> float:
    text = os.environ.get("MOEBENCH_OPENML_TIMEOUT") or str(_SILENT_SECONDS)
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise UserError(f"MOEBENCH_OPENML_TIMEOUT must be a number of seconds above 0; got {text!r}.")
