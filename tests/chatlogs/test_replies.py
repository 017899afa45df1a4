"""What is no reply is not scored, and a reply loses no words."""

import json

import pytest

from voicedrift.chatlogs import NO_REPLY


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        *((cell, "empty") for cell in ["NULL", "nan", "undefined", "[object Object]", "#NAME?"]),
        ("[ERROR] API error", "failed request"),
        ("Request timed out.", "failed request"),
        ("n/a", "empty"),
        ("KeyError: 'choices'", "failed request"),
        ("Error: socket hang up", "failed request"),
        ("An error occurred (Throttling) when calling the Converse operation", "failed request"),
        ('{"success": false, "message": "No quota left"}', "failed request"),
        ('{"type": "rate_limit_error", "message": "Slow down"}', "failed request"),
        ("500 Internal Server Error", "failed request"),
        ("<html>\n<head><title>502 Bad Gateway</title></head></html>", "failed request"),
        ("Error code: 429 - {'error': 'slow down'}", "failed request"),
        ("openai.APITimeoutError: Request timed out.", "failed request"),
        ('{"error": {"message": "Overloaded"}}', "failed request"),
        ("{'intent': 'refund', 'sure': True}", "structured output"),
    ],
)
def test_what_a_program_wrote_in_a_replys_place_is_skipped(read, cell, reason):
    result = read([{"response": "Ahoy"}, {"response": cell}])
    assert (result.texts, result.log.skipped) == (["Ahoy"], {reason: 1})


@pytest.mark.parametrize(
    "mark",
    [
        {"error": True},
        {"error": "Busy"},
        {"status": "error"},
        {"level": "ERROR"},
        {"error_type": "Timeout"},
        {"status_code": 503},
        {"finish_reason": "error"},
        {"type": "error"},
    ],
)
def test_a_row_that_is_marked_as_failed_is_skipped(read, mark):
    fine = [{"error": "false"}, {"error": "NULL"}, {"error": 0.25}, {"status": 200}]
    result = read([{"text": "Sorry", **mark}, *({"text": "Ahoy", **each} for each in fine)])
    assert (result.texts, result.log.skipped) == (["Ahoy"] * 4, {"failed request": 1})


ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}


@pytest.mark.parametrize(
    ("fine", "absent", "reason"),
    [
        (ANSWERED, {"error": "Busy"}, "failed request"),
        ({"messages": [ASKED, ANSWERED]}, {"messages": [ASKED], "status": 500}, "failed request"),
        ({"messages": [ASKED, ANSWERED]}, {"messages": [ASKED]}, "unanswered"),
        ({"choices": [{"message": ANSWERED}]}, {"message": "Please wait"}, "failed request"),
    ],
)
def test_a_reply_that_never_came_is_counted_for_the_gate(read, fine, absent, reason):
    result = read([fine, absent, absent])
    assert (result.texts, result.log.skipped[reason], reason in NO_REPLY) == (["Ahoy"], 2, True)


def test_a_failed_grade_is_still_a_reply(read):
    assert read("response,status\nAhoy,passed\nHello,failed\n").texts == ["Ahoy", "Hello"]


@pytest.mark.parametrize(
    "text",
    [
        "None of that, mate",
        "ERROR: HUMOUR NOT FOUND",
        '"Ahoy."',
        "[1] is the ferry",
        "{waves} Hi",
        '```json\n{"port": 80}\n```',
    ],
)
def test_a_reply_that_only_looks_like_data_is_kept(read, text):
    assert read([{"response": text}]).texts == [text]


SAID = "It's late,\nmate"


@pytest.mark.parametrize(
    "cell",
    [
        json.dumps({"answer": SAID, "sources": []}),
        json.dumps({"response": {"text": SAID}}),
        json.dumps(json.dumps({"reply": SAID})),
        json.dumps(SAID),
        {"answer": SAID},
        f"```json\n{json.dumps({'reply': SAID})}\n```",
        json.dumps({"query": "Hi", "result": SAID}),
        json.dumps({"data": {"answer": SAID}}),
        json.dumps([{"generated_text": SAID}]),
        json.dumps({"ops": [{"insert": SAID[:2]}, {"insert": SAID[2:], "attributes": {}}]}),
        f"[TextBlock(text={SAID[:5]!r}, type='text'), TextBlock(text={SAID[5:]!r}, type='text')]",
        repr({"role": "assistant", "content": SAID, "tool_calls": None}),
        repr([{"type": "text", "text": SAID}]),
        f"content={SAID!r} additional_kwargs={{}}",
        f"[FAIL] (0.00) {SAID}\n\nFail Reason: too short",
        ["It's ", {"type": "bold", "text": "la"}, "te,\nmate"],
        [{"type": "text", "text": "It's "}, {"type": "text", "text": "late,\nmate"}],
    ],
    ids=range(17),
)
def test_a_wrapped_or_split_reply_gives_its_words(read, cell):
    assert read([{"prompt": "Hi", "response": cell}]).texts == [SAID]
    assert read([{"messages": [{"role": "assistant", "content": cell}]}]).texts == [SAID]


@pytest.mark.parametrize(
    "cell",
    [
        "<coroutine object ask at 0x7f>",
        "b'Ahoy'",
        '{"answer": "Cut o',
        "<openai.Stream object at 0x7f>",
        "[HumanMessage(content='Hi')]",
    ],
)
def test_data_that_cannot_be_unwrapped_is_broken(read, cell):
    result = read([{"response": cell}])
    assert (result.texts, len(result.broken)) == ([], 1)


def test_a_reply_exported_twice_is_read_once_and_one_said_twice_twice(read):
    ids = [("a", 1), ("a", 1), ("a", 2), ("b", 1)]
    result = read([{"chat_id": chat, "id": id, "text": "Ahoy"} for chat, id in ids])
    assert [(r.conversation_id, r.turn) for r in result.replies] == [("a", 1), ("a", 2), ("b", 1)]
    chat = {"id": "c", "messages": [{"role": "assistant", "content": "Ahoy"}] * 2}
    assert read([chat, chat]).texts == ["Ahoy", "Ahoy"]
    again = [{"id": "m1", "text": "Ahoy", "created_at": f"2025-01-0{day}"} for day in (1, 2)]
    assert read(again).texts == ["Ahoy"]
    assert read([row | {"id": 1} for row in again]).texts == ["Ahoy", "Ahoy"]  # A counter.
    call = {"id": "c", "choices": [{"message": {"content": "Ahoy"}}]}
    assert read([call, call]).texts == ["Ahoy"]
