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


class RateLimited(ProviderUnavailable):
    """The vendor answered 429 until the retries ran out."""

    #: Seconds that it asked to be left alone; 0 if it did not say.
    retry_after = 0.0


@dataclass(frozen=True)
class Service:
    """How messages name a provider, and the variables that configure it."""

    title: str
    key: str
    url: str
    #: What its `_MODEL`, `_TIMEOUT`, `_RPM` and `_TPM` variables start with.
    prefix: str


class Cause(Enum):
    UNREACHABLE = "cannot be reached; check the network and {url}"
    TIMEOUT = "did not answer in time; try again or raise {prefix}_TIMEOUT"
    BUSY = (
        "is limiting the request rate; set {prefix}_RPM and {prefix}_TPM to your account's limits"
    )
    BROKEN = "failed on its side; try again later"
    MALFORMED = "sent an answer that is not valid; try again, and check {url}"
    KEY = "refused access; check {key}"
    QUOTA = "says that the quota is spent; add credit or raise the limit of the account in {key}"
    NOT_FOUND = "does not know the model or the address; check {prefix}_MODEL and {url}"
    TOO_LONG = "says that the request is too long; shorten it or choose another {prefix}_MODEL"
    FLAGGED = "flagged the text in moderation; reword it or choose another {prefix}_MODEL"
    ROLES = "has a chat template that refuses these messages; choose another {prefix}_MODEL"
    INVALID = "refused the request; check {prefix}_MODEL"


_TEMPORARY = {Cause.UNREACHABLE, Cause.TIMEOUT, Cause.BUSY, Cause.BROKEN, Cause.MALFORMED}
_QUOTA_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_\w+|\w+_(spend|usage)_limit_exceeded"
)
# Anthropic answers 400 to an account with no credit, and Gemini to a wrong key.
_NO_CREDIT = re.compile(r"Your credit balance is too low|You have reached your specified .*limits")
_BAD_KEY = re.compile(r"API key (not valid|expired)|Please pass a valid API key")
_FLAGGED_CODES = {"content_filter", "content_policy_violation", "invalid_prompt"}
# Raised by a model's chat template, under 400, 422 or 500 as the server sees fit.
_ROLES = re.compile(
    r"system role (is )?not supported|roles must alternate|only user and assistant roles"
    r"|developer instruction is not enabled|does not support 'system'",
    re.I,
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
        #: The vendor's own words. To match on, never to show.
        self.detail = ""

    def explain(self, service: Service) -> VoicedriftError:
        status = f" (HTTP {self.status})" if self.status else ""
        what, advice = self.cause.value.format_map(vars(service)).split("; ")
        message = f"{service.title} {what}{status}; {advice}."
        if self.cause is not Cause.BUSY:
            return ProviderUnavailable(message) if self.temporary else ProviderRejected(message)
        limited = RateLimited(message)
        limited.retry_after = self.retry_after
        return limited


def from_response(status: int, headers: Mapping[str, str], error: object) -> Failed:
    """Read an error response. `error` is the vendor's message, or its JSON object with one."""
    if isinstance(error, list) and error and isinstance(error[0], dict):  # Gemini's shape.
        error = error[0].get("error")
    fields = error if isinstance(error, dict) else {"message": error}
    detail = str(fields.get("message"))
    codes = [str(fields.get("code")), str(fields.get("type"))]
    failed = Failed(_cause(status, detail, codes), status)
    failed.retry_after = _retry_after(headers)
    failed.detail = detail
    return failed


def from_body(error: object) -> Failed:
    """Read an error inside a 200. Gateways such as OpenRouter put the real status in its code."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return from_response(int(code), {}, error)
    failed = from_response(500, {}, error)
    failed.status = None
    return failed


def _cause(status: int, detail: str, codes: list[str]) -> Cause:
    if status == 402 or any(map(_QUOTA_CODE.fullmatch, codes)) or _NO_CREDIT.match(detail):
        return Cause.QUOTA
    if _FLAGGED_CODES.intersection(codes) or (status == 403 and "input was flagged" in detail):
        return Cause.FLAGGED
    if status in (400, 422, 500) and _ROLES.search(detail):
        return Cause.ROLES
    if status == 404 or "model_not_found" in codes:
        return Cause.NOT_FOUND
    if status in (401, 403) or _BAD_KEY.match(detail):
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
