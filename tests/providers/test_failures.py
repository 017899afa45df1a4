"""What every kind of request does when the vendor fails."""

import logging
import time
import traceback
from email.utils import formatdate

import pytest

from tests.support.vendors import ERRORS, KEY, Response
from voicedrift.errors import Overloaded, ProviderRejected, ProviderUnavailable, VoicedriftError
from voicedrift.providers import complete, embed, requests
from voicedrift.providers.failures import Cause, from_response

TEXT = "the treasure lies under the third palm"
TEMPORARY = [
    ("rate_limit", None, "request rate"),
    ("server_error", None, "HTTP 500"),
    ("server_error", 503, "HTTP 503"),
    ("server_error", 408, "HTTP 408"),
    ("disconnect", None, "cannot be reached"),
    ("html", None, "not valid"),
    ("html", 429, "request rate"),
    ("html", 502, "HTTP 502"),
]


@pytest.fixture(params=["voyage", "openai", "chat"])
def call(request, server, configure):
    """Makes one call and returns whether it gave the right result."""
    if request.param == "chat":
        server.chat = lambda messages: "Arr."
        return lambda rate_limit: (
            complete([{"role": "user", "content": TEXT}], rate_limit) == "Arr."
        )
    configure(VOICEDRIFT_EMBEDDER=request.param)
    return lambda rate_limit: (embed([TEXT], rate_limit)[0] == server.vector_for(TEXT)).all()


@pytest.fixture
def waits(monkeypatch):
    """Records the waits between attempts instead of sleeping through them."""
    waits, choose = [], requests._wait

    def record(state):
        waits.append(choose(state))
        return 0

    monkeypatch.setattr(requests, "_wait", record)
    return waits


@pytest.mark.parametrize(("fault", "status", "words"), TEMPORARY)
def test_a_temporary_failure_is_retried_under_the_limit(
    call, server, rate_limit, fault, status, words
):
    server.fail(fault, times=2, status=status)
    assert call(rate_limit)
    assert len(server.requests) == len(rate_limit) == 3

    server.fail(fault, status=status)
    with pytest.raises(ProviderUnavailable, match=words):
        call(rate_limit)
    assert len(server.requests) == len(rate_limit) == 3 + requests.ATTEMPTS


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("bad_key", None, r"check \w+_API_KEY"),
        ("html", 403, r"check \w+_API_KEY"),
        ("quota", None, "quota is spent"),
        ("unknown_model", 404, r"check VOICEDRIFT_\w+_MODEL"),
        ("html", 404, r"\w+_BASE_URL"),
    ],
)
def test_a_permanent_failure_is_not_retried(call, server, rate_limit, fault, status, words):
    server.fail(fault, status=status)
    with pytest.raises(ProviderRejected, match=words):
        call(rate_limit)
    assert len(server.requests) == 1


def test_a_hang_ends_at_the_timeout(call, server, configure, rate_limit):
    configure(VOICEDRIFT_EMBEDDING_TIMEOUT=0.05, VOICEDRIFT_LLM_TIMEOUT=0.05)
    server.fail("hang")
    with pytest.raises(ProviderUnavailable, match=r"raise VOICEDRIFT_\w+_TIMEOUT"):
        call(rate_limit)


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize("connection", ["close", "keep-alive"])
def test_half_a_body_is_temporary(call, server, configure, rate_limit, status, connection):
    configure(VOICEDRIFT_EMBEDDING_TIMEOUT=0.03, VOICEDRIFT_LLM_TIMEOUT=0.03)
    headers = {"Content-Length": 999, "Connection": connection}
    server.answer = lambda request: Response({}, status, headers)
    with pytest.raises(ProviderUnavailable):
        call(rate_limit)


def test_a_stopped_server_cannot_be_reached(call, server, rate_limit):
    assert call(rate_limit)
    server.__exit__()
    with pytest.raises(ProviderUnavailable, match="cannot be reached"):
        call(rate_limit)


def test_a_short_retry_after_is_waited_for(call, server, rate_limit):
    server.fail("rate_limit", times=1, retry_after=0.1)
    assert call(rate_limit)
    first, second = server.requests
    assert second.time - first.time >= 0.1


def test_a_long_retry_after_ends_the_call_without_another_request(call, server, rate_limit):
    server.rpm = 1
    assert call(rate_limit)
    with pytest.raises(ProviderUnavailable, match="request rate"):
        call(rate_limit)
    assert server.limited == 1


def test_waits_grow_and_differ_between_callers(call, server, rate_limit, waits):
    for _ in range(2):
        server.fail("rate_limit", times=3)
        assert call(rate_limit)
    assert waits[0] < waits[1] < waits[2]
    assert waits[:3] != waits[3:]


@pytest.mark.parametrize("error", [Overloaded("Slow down."), ProviderUnavailable("Paused.")])
def test_an_error_from_the_rate_limit_stops_the_request(call, server, error):
    def rate_limit(tokens):
        raise error

    with pytest.raises(VoicedriftError) as caught:
        call(rate_limit)
    assert caught.value is error
    assert server.requests == []


@pytest.mark.parametrize("fault", [*ERRORS, "html"])
def test_no_error_or_log_holds_the_text_or_the_key(call, server, rate_limit, caplog, capsys, fault):
    caplog.set_level(logging.DEBUG)
    server.fail(fault)
    with pytest.raises(VoicedriftError) as caught:
        call(rate_limit)

    shown = "".join([*traceback.format_exception(caught.value), caplog.text, *capsys.readouterr()])
    assert TEXT not in shown
    assert KEY not in shown


def test_a_host_apps_own_voyage_logs_are_kept(server, configure, rate_limit, caplog):
    configure(VOICEDRIFT_EMBEDDER="voyage")
    embed([TEXT], rate_limit)
    logging.getLogger("voyage").warning("theirs")
    assert caplog.messages[-1] == "theirs"


@pytest.mark.parametrize("status", [204, 301, 418, 529])
def test_an_odd_status_gives_one_of_our_errors(call, server, rate_limit, status):
    server.answer = lambda request: Response(b"" if status == 204 else {}, status)
    with pytest.raises(ProviderUnavailable if status in (204, 529) else VoicedriftError):
        call(rate_limit)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({}, 0),
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "6500"}, 6.5),
        ({"retry-after": "soon"}, 0),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "nan"}, 0),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
    ],
)
def test_retry_after_is_read_in_each_form(headers, seconds):
    assert from_response(429, headers, "").retry_after == seconds


def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 600, usegmt=True)}
    assert 500 < from_response(429, headers, "").retry_after <= 600


@pytest.mark.parametrize(
    ("status", "error", "cause"),
    [
        (429, {"code": "credit_balance_exhausted"}, Cause.QUOTA),
        (429, {"code": "project_spend_limit_exceeded"}, Cause.QUOTA),
        (429, {"code": "organization_usage_limit_exceeded"}, Cause.QUOTA),
        (429, {"code": "new_code", "type": "insufficient_quota"}, Cause.QUOTA),
        (429, {"code": "rate_limit_exceeded", "message": "You said: too large"}, Cause.BUSY),
        (429, {"message": "Request too large for a-model on tokens per min"}, Cause.TOO_LONG),
        (500, {"message": "input (900 tokens) is too large to process."}, Cause.TOO_LONG),
        (400, {"message": "request exceeds the available context size"}, Cause.TOO_LONG),
        (403, {"code": "model_not_found"}, Cause.NOT_FOUND),
    ],
)
def test_the_body_decides_where_the_status_misleads(status, error, cause):
    assert from_response(status, {}, error).cause is cause
