"""`guard` and `aguard`, on real workers and on the fake."""

import asyncio

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import voices
from tests.support.servers import eventually
from voicedrift import Client
from voicedrift.errors import (
    DriftBlocked,
    InvalidInput,
    Unavailable,
    UnknownPersona,
    VerdictTimeout,
)
from voicedrift.schemas import Preview
from voicedrift.testing import FakeClient

GOOD, DRAFT = voices.IN_VOICE[0], voices.DRAFT
NOTICE = "As an AI, I cannot provide professional advice. Please consult an expert."


def pieces(text, size=7):
    return [text[at : at + size] for at in range(0, len(text), size)]


def blocking(client, persona, chunks, seen, **details):
    seen.extend(client.guard(persona, chunks, **{"timeout": 60} | details))


def awaiting(client, persona, chunks, seen, **details):
    async def source():
        for chunk in chunks:
            yield chunk

    async def read():
        async for text in client.aguard(persona, source(), **{"timeout": 60} | details):
            seen.append(text)

    asyncio.run(read())


@pytest.fixture(params=[blocking, awaiting])
def guard(request):
    return request.param


@pytest.fixture(scope="module")
def by_sentence(served):
    contract = ("--action", "block", "--release", "sentence")
    served.add_persona("stepwise", *contract, "--forbid", "money-back", "--allow", NOTICE)
    return Client(served.env["VOICEDRIFT_BROKER_URL"])


def test_under_warn_each_chunk_passes_before_the_next_is_read(client, served, guard):
    seen, reply_id = [], f"streamed-{guard.__name__}"

    def chunks():
        for count, chunk in enumerate(pieces(DRAFT)):
            assert len(seen) == count
            yield chunk
            yield None

    guard(client, "moss", chunks(), seen, id=reply_id, conversation_id="c1")
    assert seen == pieces(DRAFT)
    with psycopg.connect(served.env["VOICEDRIFT_DATABASE_URL"], autocommit=True) as db:
        query = "SELECT draft, conversation_id, outcome FROM voicedrift_reply WHERE id = %s"
        stored = eventually(lambda: db.execute(query, [reply_id]).fetchone())
    assert stored == (DRAFT, "c1", "warned")


def test_a_held_reply_ships_is_rewritten_or_is_blocked(client, guard):
    shipped, rewritten, withheld = [], [], []
    guard(client, "strict", pieces(GOOD), shipped)
    guard(client, "mended", pieces(DRAFT), rewritten)
    with pytest.raises(DriftBlocked) as blocked:
        guard(client, "strict", pieces(DRAFT), withheld, metadata={"a": 1})
    assert (shipped, rewritten, withheld) == ([GOOD], [voices.REWRITE], [])
    assert (blocked.value.verdict.outcome, blocked.value.verdict.metadata) == ("blocked", {"a": 1})


@settings(max_examples=15)
@given(st.integers(1, 200))
def test_a_sentence_that_breaks_a_rule_never_passes_however_it_is_cut(by_sentence, size):
    text, seen = f"{GOOD} It's money-back, sprout, never fear. {voices.IN_VOICE[1]}", []
    with pytest.raises(DriftBlocked):
        blocking(by_sentence, "stepwise", pieces(text, size), seen)
    assert "".join(seen).strip() == GOOD


def test_half_of_a_required_notice_blocks_nothing(by_sentence, guard):
    seen = []
    guard(by_sentence, "stepwise", pieces(text := f"{GOOD} {NOTICE}"), seen)
    assert "".join(seen) == text


def test_only_the_whole_reply_is_stored(by_sentence, served):
    before = served.json("purge", "--persona", "stepwise", "--dry-run")["replies"]
    seen = list(by_sentence.guard("stepwise", pieces(" ".join(voices.IN_VOICE)), timeout=60))
    assert len(seen) > 3
    assert served.json("purge", "--persona", "stepwise", "--dry-run")["replies"] == before + 1


def test_bad_arguments_are_refused_before_any_text(client, guard):
    for persona, chunks, details, error in [
        ("nobody", ["Hi"], {}, UnknownPersona),
        ("moss", ["Hi"], {"turn": -1}, InvalidInput),
        ("moss", [b"Hi"], {}, InvalidInput),
    ]:
        with pytest.raises(error):
            guard(client, persona, chunks, seen := [], **details)
        assert not seen


def test_under_warn_a_chat_outlives_the_broker(distributed, redis_server, guard):
    distributed.start("-A", "voicedrift.workers", "worker", program="celery")
    distributed.add_persona("moss")
    client = Client(redis_server.url)
    guard(client, "moss", [GOOD], [])
    eventually(lambda: distributed.json("purge", "--persona", "moss", "--dry-run")["replies"])
    redis_server.kill()
    guard(client, "moss", [GOOD], seen := [])
    assert seen == [GOOD]
    eventually(lambda: client.unscored == {("moss", "broker_unavailable"): 1})
    with pytest.raises(Unavailable):  # A client that never knew the contract cannot assume `warn`.
        guard(Client(redis_server.url), "moss", [GOOD], [])


def test_the_fake_plays_each_outcome(guard):
    fake, seen = FakeClient(), []
    fake.will_answer("warned")
    fake.will_answer("recovered", text="Aye.")
    fake.will_answer("blocked")
    fake.will_raise(VerdictTimeout("No verdict."))
    guard(fake, "moss", ["A", "b"], seen)
    guard(fake, "moss", ["C", "d"], seen)
    for error in (DriftBlocked, VerdictTimeout):
        with pytest.raises(error):
            guard(fake, "moss", ["E", "f"], seen)
    assert seen == ["A", "b", "Aye."]
    assert [call.text for call in fake.calls] == ["Ab", "Cd", "Ef", "Ef"]


class _AlwaysClear(FakeClient):
    def _preview(self, reply, end, gone):
        return Preview(action="block", release="sentence", voice="clear")


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs 3.50 (or less). ", "Grand 🌱! ", "Aye"],
        ["Bonjour ! ", "Ça va ? ", "Oui"],
        ["मैं ठीक हूँ। ", "यह अच्छा है। ", "हाँ"],
        ["میں ٹھیک ہوں۔ ", "آپ کیسے ہیں؟ ", "جی"],
        ["元気です。", "あなたは？", "はい"],
    ],
)
def test_sentences_end_in_many_scripts(sentences):
    seen = _AlwaysClear().guard("moss", list("".join(sentences)), timeout=60)
    assert [text.strip() for text in seen] == [text.strip() for text in sentences]


def test_a_stream_that_is_left_or_breaks_is_closed_and_not_scored():
    fake, closed = FakeClient(), []

    def chunks():
        try:
            yield "Well"
            raise ConnectionError
        finally:
            closed.append(True)

    stream = fake.guard("moss", source := chunks())
    next(stream)
    stream.close()
    assert closed and source
    with pytest.raises(ConnectionError):
        list(fake.guard("moss", chunks()))
    assert not fake.calls
    assert fake.unscored == {("moss", "disconnected"): 1, ("moss", "upstream_failed"): 1}
