import csv
import io
import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from voicedrift.chatlogs import FORMATS, json_records, read_card
from voicedrift.errors import VoicedriftError
from voicedrift.text import storable

seeded = settings(
    derandomize=True, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
KEYS = """text role content messages choices message output input response request mapping parent
    current_node author parts chat_messages sender mes is_user type id conversation data metadata
    timestamp label turn custom_id result body name prompt persona chat history currentId children
    isCreatedByUser messageId parentMessageId chunkedPrompt chunks from recipient sender_id event
    events run_type inputs outputs generations spans spanId attributes key value lc kwargs error
    status uuid parent_message_uuid title source conversation_parts""".split()  # noqa: SIM905
WORDS = ["assistant", "user", "GENERATION", "message", "text", "", "\ud800\0", "[1]", "1/2/33"]
WORDS += ["bot", "llm", "ai", "bot_chat", "gen_ai.output.messages", "{'text': 1}", "content='"]
values = st.recursive(
    st.sampled_from([*WORDS, None, True, 0, 10**30, float("nan")]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=15,
)
starts = st.sampled_from([b"", b"[", b'{"a":', b"id,text\n", b"\x1f\x8b", b"PAR1", b"\xff\xfe"])
replies = st.lists(
    st.text(st.characters(codec="utf-8", min_codepoint=32) | st.sampled_from('\n",')).map(
        lambda text: f"Ahoy{text}"
    ),
    min_size=1,
    max_size=5,
)


def assert_sound(result):
    for item in result.replies + result.broken:
        assert all(part == storable(part) for part in item if isinstance(part, str))
    assert all(text.strip() for text in result.texts)


@seeded
@given(starts, st.binary(), st.sampled_from([None, *FORMATS]))
def test_any_bytes_give_records_or_our_error(read, tmp_path, start, rest, format):
    with suppress(VoicedriftError):
        assert_sound(read(start + rest, format=format))
    with suppress(VoicedriftError):
        assert read_card(tmp_path / "log").name


@seeded
@given(st.lists(values, max_size=4), st.booleans())
def test_any_json_gives_records_or_our_error(read, records, as_lines):
    with suppress(VoicedriftError):
        assert_sound(read(records if as_lines else json.dumps(records)))


@seeded
@given(replies, st.sampled_from(",;\t"))
def test_tables_round_trip(read, texts, separator):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([("id", "text"), *enumerate(texts)])
    assert read(out.getvalue()).texts == texts


@seeded
@given(replies, st.integers(1, 40), st.booleans())
def test_json_round_trips_wherever_reads_end(read, monkeypatch, texts, chunk, wrapped):
    monkeypatch.setattr(json_records, "_CHUNK_CHARS", chunk)
    monkeypatch.setattr(json_records, "WHOLE_CHARS", chunk)
    records = [{"n": 1.5e10, "text": text, "seen": False} for text in texts]
    result = read(json.dumps({"n": 12.5e20, "data": records} if wrapped else records))
    assert (result.texts, result.broken) == (texts, [])
