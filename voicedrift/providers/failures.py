"""What a failed request means, and how to say so.

Vendors echo texts and keys in their error bodies. So a body only picks a cause, and every message
is written here.
"""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum

from voicedrift.errors import ProviderRejected, ProviderUnavailable, VoicedriftError


class UnusableAnswer(ProviderRejected):
    """The LLM refused, said nothing or was cut off. Asking again may give a usable answer."""

    code = "unusable_answer"


@dataclass(frozen=True)
class Service:
    """How messages name a provider, and the variables that configure it."""

    title: str
    key: str
    url: str
    model: str
    timeout: str


class Cause(Enum):
    UNREACHABLE = "cannot be reached; check the network and {url}"
    TIMEOUT = "did not answer in time; try again or raise {timeout}"
    BUSY = "is limiting the request rate; try again later"
    BROKEN = "failed on its side; try again later"
    MALFORMED = "sent an answer that is not valid; try again, and check {url}"
    KEY = "refused access; check {key}"
    QUOTA = "says that the quota is spent; add credit or raise the limit of the account in {key}"
    NOT_FOUND = "does not know the model or the address; check {model} and {url}"
    TOO_LONG = "says that the request is too long; shorten it or choose another {model}"
    INVALID = "refused the request; check {model}"


_TEMPORARY = {Cause.UNREACHABLE, Cause.TIMEOUT, Cause.BUSY, Cause.BROKEN, Cause.MALFORMED}
_QUOTA_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_\w+|\w+_(spend|usage)_limit_exceeded"
)
_TOO_LONG = re.compile(
    r"(context|input) (length|size|window)|max allowed tokens|tokens per request|too large", re.I
)
# Under a status that is otherwise temporary: OpenAI's 429 and llama-server's 500.
_NEVER_FITS = re.compile(r"Request too large for|input (\(\d+ tokens\) )?is too large to process")


class Failed(Exception):
    """One request failed. Never leaves this package: `explain` makes the error that does."""

    def __init__(self, cause: Cause, status: int | None = None) -> None:
        super().__init__(cause.name)
        self.cause = cause
        self.status = status
        self.temporary = cause in _TEMPORARY
        self.retry_after = 0.0
        #: The vendor's own words and error code. To match on, never to show.
        self.detail = ""
        self.code = ""

    def explain(self, service: Service) -> VoicedriftError:
        status = f" (HTTP {self.status})" if self.status else ""
        what, advice = self.cause.value.format_map(vars(service)).split("; ")
        kind = ProviderUnavailable if self.temporary else ProviderRejected
        return kind(f"{service.title} {what}{status}; {advice}.")


def from_response(status: int, headers: Mapping[str, str], error: object) -> Failed:
    """Read an error response. `error` is the vendor's message, or its JSON object with one."""
    fields = error if isinstance(error, dict) else {"message": error}
    detail = str(fields.get("message"))
    codes = [str(fields.get("code")), str(fields.get("type"))]
    failed = Failed(_cause(status, detail, codes), status)
    failed.retry_after = _retry_after(headers)
    failed.detail, failed.code = detail, codes[0]
    return failed


def _cause(status: int, detail: str, codes: list[str]) -> Cause:
    if status == 402 or any(map(_QUOTA_CODE.fullmatch, codes)):
        return Cause.QUOTA
    if status == 404 or "model_not_found" in codes:
        return Cause.NOT_FOUND
    if status in (401, 403):
        return Cause.KEY
    if status == 413 or _NEVER_FITS.match(detail):
        return Cause.TOO_LONG
    if status in (400, 422):
        return Cause.TOO_LONG if _TOO_LONG.search(detail) else Cause.INVALID
    if status == 429:
        return Cause.BUSY
    if status >= 500 or status in (408, 409):
        return Cause.BROKEN
    return Cause.MALFORMED if status < 300 else Cause.NOT_FOUND


def _retry_after(headers: Mapping[str, str]) -> float:
    """Seconds to wait: OpenAI's header in milliseconds, or the standard one in its two forms."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0.0
