import gzip
import json
from datetime import date
from decimal import Decimal

import pytest


def chat(*texts):
    roles = ["user", "assistant"]
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


def completion(text):
    return {"id": "c1", "choices": [{"message": {"role": "assistant", "content": text}}]}


SAID = {"type": "text", "text": "Ahoy"}
THOUGHT = {"type": "thinking", "thinking": "hm"}
ANTHROPIC = {"type": "message", "role": "assistant", "stop_reason": "", "content": [THOUGHT, SAID]}
OUTPUT = [
    {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]},
    {"type": "web_search_call"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ahoy"}]},
]
TOOL_CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "t"}]}
RECORDS = {
    "simple": {"text": "Ahoy"},
    "exchange": {"message": "Hi", "response": "Ahoy"},
    "messages": {"messages": [TOOL_CALL, {"role": "tool", "content": "7"}, *chat("Hi", [SAID])]},
    "bare list": chat("Hi", "Ahoy"),
    "refusal": {"messages": [{"role": "assistant", "content": None, "refusal": "Ahoy"}]},
    "completion": completion("Ahoy"),
    "request": {"request": {"messages": chat("a", "b", "Hi")}, "response": completion("Ahoy")},
    "history and reply": {"messages": chat("a", "b", "Hi"), "response": "Ahoy"},
    "batch": {"custom_id": "1", "response": {"body": completion("Ahoy")}, "error": None},
    "responses": {"object": "response", "output": OUTPUT, "text": {"format": {"type": "text"}}},
    "anthropic": ANTHROPIC,
    "anthropic batch": {"custom_id": "1", "result": {"type": "succeeded", "message": ANTHROPIC}},
    "gemini": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Ahoy"}]}}]},
    "langchain": {"messages": [{"type": "ai", "data": {"content": "Ahoy"}}]},
    "nested message": {"model": "m", "message": {"role": "assistant", "content": "Ahoy"}},
    "sharegpt": {
        "conversations": [{"from": "observation", "value": "7"}, {"from": "gpt", "value": "Ahoy"}]
    },
    "langfuse": {"type": "GENERATION", "output": json.dumps(chat("Hi", "Ahoy")[1])},
    "langfuse quoted": {"type": "GENERATION", "output": '"Ahoy"'},
    "sillytavern": {"name": "Ada", "is_user": False, "mes": {"message": "Ahoy"}},
    "claude": {
        "chat_messages": [{"sender": "assistant", "text": "<antThinking>hm</antThinking>Ahoy"}]
    },
}
CONTAINERS = {
    "lines": lambda record: f"{json.dumps(record)}\n",
    "array": lambda record: json.dumps([record], indent=2),
    "wrapped": lambda record: json.dumps({"message": "ok", "data": [record]}),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", RECORDS)
def test_only_visible_assistant_text_is_read(read, shape, container):
    result = read(CONTAINERS[container](RECORDS[shape]))
    assert (result.texts, result.broken) == (["Ahoy"], [])


def test_failed_batch_requests_are_counted(read):
    result = read(
        [
            {"custom_id": "1", "response": None, "error": {"message": "Expired"}},
            {"custom_id": "2", "response": {"body": {"error": {"message": "Bad"}}}},
            {"custom_id": "3", "result": {"type": "errored", "error": {"message": "Bad"}}},
        ]
    )
    assert (result.texts, result.log.skipped) == ([], {"failed request": 3})


def test_chatgpt_export_follows_the_branch_that_was_shown(read):
    def node(parent, role, text, **more):
        content = {"content_type": "text", "parts": [{"content_type": "image"}, text]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content, **more}}

    mapping = {
        "a": node("d", "user", "Hi"),  # A cycle must not hang the walk.
        "old": node("a", "assistant", "Regenerated"),
        "b": node("a", "assistant", "search()", recipient="web"),
        "c": node("b", "assistant", "x", metadata={"is_visually_hidden_from_conversation": True}),
        "d": node("c", "assistant", "Ahoy\ue200cite\ue202turn0\ue201", create_time=1738315800),
    }
    result = read(json.dumps([{"id": "talk", "mapping": mapping, "current_node": "d"}]))
    assert [(r.text, r.prompt, r.conversation_id, r.timestamp) for r in result.replies] == [
        ("Ahoy", "Hi", "talk", "2025-01-31T09:30:00+00:00")
    ]
    assert set(result.log.skipped) == {"other branch", "user message", "tool call", "hidden node"}


def test_sillytavern_group_chat_names_each_speaker(read):
    result = read(
        [
            {"user_name": "Sam", "create_date": "2025-1-31", "chat_metadata": {}},
            {"name": "Sam", "is_user": True, "mes": "Hi"},
            {"name": "Ada", "is_user": False, "mes": "Ahoy", "swipes": ["No", "Ahoy"]},
            {"name": "Note", "is_user": False, "is_system": True, "mes": "Saved"},
            {"name": "Bo", "is_user": False, "mes": "Yo"},
        ]
    )
    assert [(r.persona, r.text, r.prompt, r.turn) for r in result.replies] == [
        ("Ada", "Ahoy", "Hi", 1),
        ("Bo", "Yo", "Hi", 2),
    ]


def test_langfuse_parquet_gives_generations_with_their_session(read, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = {
        "type": ["SPAN", "GENERATION"],
        "session_id": ["s", "s"],
        "start_time": pa.array([1738315800 * 10**9 + 1] * 2, pa.timestamp("ns")),
        "input": [None, json.dumps(chat("a", "b", "Hi"))],
        "output": ["Ahoy", "Ahoy"],
    }
    pq.write_table(pa.table(table), tmp_path / "log")
    result = read(tmp_path / "log")
    (reply,) = result.replies
    assert reply[3:] == ("s", None, "Hi", "2025-01-31T09:30:00+00:00", None, 2, None)
    assert result.log.format == "Langfuse observations (Parquet)"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_types_read_as_their_text(read, tmp_path, pack):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = {
        "text": ["Café\r\n\u2028open".encode()],
        "id": [Decimal(7)],
        "persona": pa.array(["ada"]).dictionary_encode(),
        "date": [date(2025, 1, 31)],
        "turn": [float("nan")],
        "label": [False],
    }
    pq.write_table(pa.table(table), tmp_path / "table")
    (reply,) = read(pack((tmp_path / "table").read_bytes())).replies
    assert (reply.text, reply.id, reply.persona) == ("Café\r\n\u2028open", "7", "ada")
    assert (reply.timestamp, reply.turn, reply.label) == ("2025-01-31T00:00:00+00:00", None, False)


def test_a_langfuse_export_folder_gives_each_reply_once(read, tmp_path):
    for folder in ("traces", "observations", "observations_v2"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "day.csv").write_text("Type,Output\nSPAN,Found\nGENERATION,Ahoy\n")
    assert read(tmp_path).texts == ["Ahoy"]


@pytest.mark.parametrize("bot", ["Assistant", "Ada"])
def test_a_transcript_gives_whole_turns(read, bot):
    assert read(f"User: Hi\n{bot}: Ahoy\nNote: mate\nUser: Bye\n").texts == ["Ahoy\nNote: mate"]


@pytest.mark.parametrize("first", ["[laughs] Ahoy", "Well, hello", '"Ahoy," she said', "Answer me"])
def test_plain_text_is_not_taken_for_json_or_csv(read, first):
    assert read(f"{first}\n\nYes, mate\n").texts == [first, "Yes, mate"]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("style", ["snapshot", "window", "call"])
def test_per_request_logs_give_each_reply_once(read, style, named):
    talks = {who: ["Hi", "Hello", *(f"{who}{n}" for n in range(6))] for who in "ab"}
    records = []
    for end in (2, 4, 6, 8):
        for who, texts in talks.items():
            messages = chat(*texts[:end])
            record = {"messages": messages[-4:] if style == "window" else messages}
            if style == "call":
                record = {"messages": messages[:-1], **completion(texts[end - 1])}
                record["id"] = f"{who}{end}"
            records.append(record | ({"session_id": who} if named else {}))
    replies = read(records).replies
    assert [reply.text for reply in replies] == [
        "Hello",
        "Hello",
        "a1",
        "b1",
        "a3",
        "b3",
        "a5",
        "b5",
    ]
    assert [reply.turn for reply in replies] == [1, 1, 2, 2, 3, 3, 4, 4]
    assert len({reply.conversation_id for reply in replies}) == 2


def test_conversations_that_open_alike_stay_apart(read):
    talks = [chat("Hi", "Hello", "a", "A"), chat("Hi", "Hello", "b", "B"), chat("Hi", "Hello")]
    result = read([{"messages": talk} for talk in [*talks, talks[2]]])
    assert result.texts == ["Hello", "A", "Hello", "B", "Hello", "Hello"]
