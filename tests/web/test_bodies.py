import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support import voices
from tests.support.servers import eventually
from voicedrift import limits
from voicedrift.web.api.inputs import Nesting
from voicedrift.web.api.scoring import Batch

REPLIES = "/v1/personas/bodies/replies"
SECRET = "my card is 4111"


@pytest.fixture(scope="module")
def api(embedded_api):
    embedded_api.add_persona("bodies")
    return embedded_api


def unfinished(api, path, length, start=b"", key=None):
    """The socket of a request whose body never ends. No length means chunks."""
    framing = f"Content-Length: {length}" if length else "Transfer-Encoding: chunked"
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key or api.key}\r\n"
    start = start if length else b"%x\r\n%s\r\n" % (len(start), start)
    connection = socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 60)
    connection.sendall(f"{head}{framing}\r\n\r\n".encode() + start)
    return connection


def answer_to_unfinished(*request, **options):
    with unfinished(*request, **options) as connection:
        response = HTTPResponse(connection)
        response.begin()
        return response.status, json.loads(response.read())["error"]


def test_the_key_is_checked_before_the_body_is_read(api):
    for path in (REPLIES, "/v1/runs"):
        assert answer_to_unfinished(api, path, 100, key="wrong")[0] == 401


@pytest.mark.parametrize(
    ("path", "length", "start", "limit"),
    [
        (REPLIES, limits.REQUEST_BYTES + 1, b"", limits.REQUEST_BYTES),
        (REPLIES, None, b" " * (limits.REQUEST_BYTES + 1), limits.REQUEST_BYTES),
        (REPLIES, 10**6, b"[" * 100, limits.JSON_DEPTH),
        (REPLIES, 10**7, b"[" + b"{}," * 500_001, limits.REQUEST_VALUES),
        ("/v1/runs", limits.UPLOAD_BYTES + 1, b"", limits.UPLOAD_BYTES),
    ],
    ids=["declared", "chunked", "nested", "values", "upload"],
)
def test_a_body_is_refused_as_soon_as_it_passes_a_limit(api, path, length, start, limit):
    status, error = answer_to_unfinished(api, path, length, start)
    assert (status, error["code"]) == (413, "too_large")
    assert f"{limit:,}" in error["message"]


def test_validating_a_batch_stops_at_the_first_bad_message():
    with pytest.raises(ValidationError) as raised:
        Batch.model_validate({"replies": [{"text": "a", "messages": [{}] * 200}] * 100})
    assert raised.value.error_count() == 1


def test_a_fifth_upload_must_wait_and_dropped_ones_leave_nothing(api):
    log = {"params": {"persona": "bodies"}, "content": voices.DRAFT}
    with ExitStack() as uploads:
        for _ in range(4):
            uploads.enter_context(unfinished(api, "/v1/runs", 100, b"Aye"))
        eventually(lambda: len(list(api.uploads.iterdir())) == 4)
        assert api.call("POST", "/v1/runs", 429, **log)["error"]["code"] == "overloaded"
    eventually(lambda: not list(api.uploads.iterdir()))
    api.call("POST", "/v1/runs", 202, **log)
    assert "Traceback" not in api.log()


def test_metadata_may_be_as_deep_as_the_limit_even_in_a_batch(api):
    metadata = json.loads('{"a":' * limits.JSON_DEPTH + "1" + "}" * limits.JSON_DEPTH)
    body = {"replies": [{"text": "[{" * 500, "metadata": metadata}]}
    assert api.post(f"{REPLIES}/batch", body)["results"][0]["verdict"]["metadata"] == metadata
    api.score("bodies", "Aye.", 413, metadata={"a": metadata})


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"", 422, "`body`"),
        (f'{{"text": "{SECRET}'.encode(), 422, "not valid JSON"),
        (f'{{"text": "{SECRET} é"}}'.encode("latin-1"), 422, "UTF-8"),
        (b'{"text": "a", "turn": ' + b"9" * 5000 + b"}", 422, "not valid JSON"),
        ([SECRET], 422, "`body`"),
        ({"text": [SECRET]}, 422, "`text`"),
        ({"text": SECRET, "timestamp": SECRET}, 422, "`timestamp`"),
        ({"text": SECRET, "timeout": float("nan")}, 422, "`timeout`"),
        ({"text": SECRET, "metadata": {"a": float("inf")}}, 422, "`metadata`"),
        ({"text": SECRET, "conversation": "c"}, 422, "`conversation`"),
        ({"text": SECRET, "\ud800": 1}, 422, "not valid"),
        (dict.fromkeys(range(limits.OBJECT_KEYS + 1), SECRET), 413, "10,000 keys"),
        ({"text": SECRET * 10_000}, 413, "`text`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_explained_and_not_repeated(api, body, status, named):
    content = body if isinstance(body, bytes) else json.dumps(body)
    error = api.call("POST", REPLIES, status, content=content)["error"]
    assert named in error["message"]
    assert SECRET not in str(error) + api.log()


def test_json_is_read_with_a_byte_order_mark_and_whatever_its_content_type(api):
    content = json.dumps({"text": voices.DRAFT}).encode("utf-8-sig")
    headers = {"content-type": "application/x-www-form-urlencoded"}
    assert api.call("POST", REPLIES, content=content, headers=headers)["text"] == voices.DRAFT


def test_a_wrong_path_or_method_gets_the_envelope_too(api):
    assert api.get("/v1/nothing", 404)["error"]["code"] == "not_found"
    assert api.get(REPLIES, 405)["error"]["code"] == "method_not_allowed"


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


_TRICKY = st.text('[]{}"\\aé', max_size=6)
_JSON = st.recursive(_TRICKY, lambda inner: st.lists(inner) | st.dictionaries(_TRICKY, inner))


@given(_JSON, st.integers(1, 9))
def test_nesting_is_followed_however_the_body_is_cut(value, size):
    encoded, nesting = json.dumps(value, ensure_ascii=False).encode(), Nesting()
    for start in range(0, len(encoded), size):
        nesting.add(encoded[start : start + size])
    assert nesting.deepest == depth(value)
