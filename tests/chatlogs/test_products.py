"""Each product's export of one exchange, beside what the user did not see."""

import datetime
import io
import json
import zipfile

import openpyxl
import pytest

from voicedrift.chatlogs import json_records
from voicedrift.errors import InvalidInput

HI, AHOY = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ahoy"}
OLD = {"role": "assistant", "content": "Regenerated"}


def lc(kind, text):
    path = ["langchain", "schema", "messages", kind]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": text}}


def libre(id, parent, text, **more):
    ids = {"messageId": id, "parentMessageId": parent}
    return {**ids, "isCreatedByUser": text == "Hi", "sender": "Claude", "text": text, **more}


def claude(id, parent, message):
    return {"uuid": id, "parent_message_uuid": parent, "created_at": f"2025-01-0{id}", **message}


def otlp(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attributes(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(otlp, value))}}
    return {"stringValue": value}


def attributes(values):
    return [{"key": key, "value": otlp(value)} for key, value in values.items()]


def spans(*each, **more):
    spans = [
        {"traceId": "t", "spanId": str(n), "attributes": attributes(values), **more}
        for n, values in enumerate(each)
    ]
    return [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}]


def run(kind, parent, outputs):
    ids = {"trace_id": "t", "parent_run_id": parent, "session_id": "project"}
    inputs = {"messages": [[lc("HumanMessage", "Hi")]]}
    return {"run_type": kind, **ids, "inputs": inputs, "outputs": outputs}


def generation(text):
    return {"generations": [[{"text": text, "message": lc("AIMessage", text)}]]}


THOUGHT = '<details type="reasoning" done="true">\n<summary>Hm</summary>\n</details>\n'
HISTORY = {
    "currentId": "b",
    "messages": {
        "a": {"id": "a", "parentId": None, **HI},
        "b": {"id": "b", "parentId": "a", **AHOY, "content": f"{THOUGHT}Ahoy"},
        "c": {"id": "c", "parentId": "a", **OLD},
    },
}
OUTPUT = [
    {"type": kind, "content": [{"type": "output_text", "text": text}]}
    for kind, text in [("reasoning", "Hm"), ("message", "Ahoy")]
]
PARTS = [{"type": "think", "think": "Hm"}, {"type": "text", "text": {"value": "Ahoy"}}]
LIBRE = [libre("b", "a", "Regenerated"), libre("c", "a", "", content=PARTS)]
GEN_AI = {
    "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}],
    "gen_ai.output.messages": [
        {
            "role": "assistant",
            "parts": [{"type": "reasoning", "content": "Hm"}, {"type": "text", "content": "Ahoy"}],
        }
    ],
}
GEN_AI_TEXT = {key: json.dumps(value) for key, value in GEN_AI.items()}
CONVERSE = {
    "output": {"message": {**AHOY, "content": [{"reasoningContent": {}}, {"text": "Ahoy"}]}},
    "stopReason": "end_turn",
}
ASKED = {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
ACTIVITIES = [
    {"type": "message", "from": {"id": "u"}, "recipient": {"role": "bot"}, "text": "Hi"},
    {"type": "trace", "from": {"role": "bot"}, "recipient": {}, "text": "Intent", "value": "x"},
    {"type": "message", "from": {"role": "bot"}, "recipient": {"id": "u"}, "text": "Ahoy"},
]
NUMBERED = [
    {"type": "trace", "valueType": "ConversationInfo", "from": {"id": "", "role": 0}},
    {"type": "message", "channelId": "pva", "from": {"id": "u", "role": 1}, "text": "Hi"},
    {"type": "message", "channelId": "pva", "from": {"id": "b", "role": 0}, "text": "Ahoy"},
]


def invocation(body):
    parts = {"input": {"inputBodyJson": ASKED}, "output": {"outputBodyJson": body}}
    return {"schemaType": "ModelInvocationLog", **parts}


EVENTS = [
    {"event": "slot", "name": "port", "value": "Dover"},
    {"event": "user", "text": "Hi"},
    {"event": "bot", "text": "Ahoy", "data": {"buttons": None}},
]
EXPORTS = {
    "Open WebUI": [{"id": "c", "chat": {"history": HISTORY, "messages": [HI, OLD]}}],
    "Open WebUI, since 0.10": [
        {
            "history": {
                "currentId": "b",
                "messages": HISTORY["messages"]
                | {"b": {"parentId": "a", **AHOY, "content": "", "output": OUTPUT}},
            }
        }
    ],
    "Open WebUI, older": [{"history": HISTORY}],
    "LibreChat": [{"messages": [libre("a", "0", "Hi"), *LIBRE, libre("d", "c", "x", error=True)]}],
    "LibreChat, its database": [
        message | {"conversationId": "c"} for message in [libre("a", "0", "Hi"), *LIBRE]
    ],
    "LibreChat, nested": [{"messagesTree": [libre("a", "0", "Hi", children=LIBRE)]}],
    "Claude": [{"chat_messages": [claude(1, "r", HI), claude(3, 1, AHOY), claude(2, 1, OLD)]}],
    "Claude, back to an older version": [
        {
            "chat_messages": [
                *(claude(1, "r", HI), claude(2, 1, AHOY), claude(3, 1, OLD), claude(4, 2, HI))
            ]
        }
    ],
    "Claude, with a leaf": [
        {
            "current_leaf_message_uuid": "2",
            "chat_messages": [claude("1", "r", HI), claude("2", "1", AHOY), claude("3", "1", OLD)],
        }
    ],
    "LangChain, dumpd": [lc("HumanMessage", "Hi"), lc("ToolMessage", "7"), lc("AIMessage", "Ahoy")],
    "LangChain, a list": [[lc("HumanMessage", "Hi"), lc("AIMessage", "Ahoy")]],
    "LangChain, pairs": [["human", "Hi"], ["ai", "Ahoy"]],
    "LangChain, a list of pairs": [{"messages": [["human", "Hi"], ["ai", "Ahoy"]]}],
    "LangChain, to dict": [{"type": "human", "data": HI}, {"type": "ai", "data": AHOY}],
    "LangChain, a table": [
        {"session_id": "s", "message": json.dumps({"type": kind, "data": {"content": text}})}
        for kind, text in [("human", "Hi"), ("ai", "Ahoy")]
    ],
    "LangSmith, LLM runs": [run("llm", "t", generation("Ahoy")), run("tool", "t", {"output": "7"})],
    "LangSmith, with history": [run("chain", None, {"chat_history": [HI, OLD], "answer": "Ahoy"})],
    "LangSmith, a trace": [
        run("llm", "t", generation("ferry times query")),
        run("llm", "t", generation("Ahoy")),
        run("chain", None, {"output": "Ahoy"}),
    ],
    "OpenTelemetry": spans({"http.method": "GET"}, GEN_AI, GEN_AI_TEXT),
    "OpenTelemetry, console": [{"context": {"span_id": "s"}, "attributes": GEN_AI_TEXT}],
    "OpenTelemetry, indexed": spans(
        {"gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.content": "Ahoy"}
    ),
    "OpenTelemetry, Zipkin": [{"traceId": "t", "id": "s", "tags": GEN_AI_TEXT}],
    "OpenInference": spans(
        {
            "llm.input_messages.0.message.content": "Hi",
            "llm.output_messages.0.message.content": "Ahoy",
        }
    ),
    "OpenTelemetry, events": spans(
        {},
        events=[
            {"name": "gen_ai.user.message", "attributes": attributes({"content": "Hi"})},
            {"name": "gen_ai.choice", "attributes": attributes({"message": '[{"text": "Ahoy"}]'})},
        ],
    ),
    "Bedrock": [{"request": ASKED, "response": CONVERSE}],
    "Bedrock, invocation log": [
        invocation(CONVERSE),
        {"schemaType": "ModelInvocationLog", "errorCode": "ThrottlingException"},
    ],
    "Bedrock, Titan": [invocation({"results": [{"outputText": "Ahoy"}]})],
    "Bedrock, streamed": [
        invocation(
            [
                {"type": "message_start", "message": {"role": "assistant", "content": []}},
                {"delta": {"type": "thinking_delta", "thinking": "Hm"}},
                {"delta": {"type": "text_delta", "text": "A"}},
                {"contentBlockDelta": {"delta": {"text": "ho"}}},
                {"generation": "y"},
            ]
        )
    ],
    "Bedrock, in CloudWatch": [{"ingestionTime": 1, "message": json.dumps(invocation(CONVERSE))}],
    "AI Studio, chunks alone": [
        {"role": role, "text": text, "isThought": text == "Hm"}
        for role, text in [("user", "Hi"), ("model", "Hm"), ("model", "Ahoy")]
    ],
    "AI Studio": [
        {
            "chunkedPrompt": {
                "chunks": [
                    {"role": "user", "text": "Hi"},
                    {"role": "model", "text": "Hm", "isThought": True},
                    {"role": "user", "driveImage": {"id": "x"}},
                    {"role": "model", "parts": [{"text": "A"}, {"text": "hoy"}]},
                ]
            }
        }
    ],
    "Bot Framework": ACTIVITIES,
    "Bot Framework, wrapped": [{"transcript": ACTIVITIES}],
    "Bot Framework, edited": [ACTIVITIES[0], ACTIVITIES[2] | {"type": "messageUpdate"}],
    "Copilot Studio": [{"activities": NUMBERED}],
    "Copilot Studio, a table": [
        {"ConversationTranscriptId": "t", "Content": " " + json.dumps({"activities": NUMBERED})}
    ],
    "Rasa, SQL broker": [{"sender_id": "s", "data": json.dumps(event)} for event in EVENTS],
    "Rasa": [{"sender_id": "s", "latest_message": {"text": "Hi"}, "events": EVENTS}],
    "Rasa, events alone": [*[{"event": "action"}] * 3, *EVENTS],
    "Rasa, broker": [{"sender_id": "s", **event} for event in EVENTS],
    "Rasa, SQL": [
        {"sender_id": "s", "type_name": event["event"], "data": json.dumps(event)}
        for event in EVENTS
    ],
    "Telegram": [
        {
            "type": "bot_chat",
            "id": 9,
            "messages": [
                {"type": "message", "from": "Pat", "from_id": "user1", "text": "Hi"},
                {"type": "message", "from": "Ada", "from_id": "user9", "text": "Ahoy"},
            ],
        }
    ],
    "Intercom": [
        {
            "source": {"body": "<p>Hi</p>", "author": {"type": "user"}},
            "conversation_parts": {
                "conversation_parts": [
                    {"body": "<p>Ahoy</p>", "author": {"type": "bot"}},
                    {"body": "<p>Sam here</p>", "author": {"type": "admin"}},
                ]
            },
        }
    ],
}
CONTAINERS = {
    "lines": lambda records: "".join(f"{json.dumps(record)}\n" for record in records),
    "array": lambda records: json.dumps(records, indent=1),
    "alone": lambda records: json.dumps(records[0] if len(records) == 1 else {"data": records}),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_what_the_user_saw(read, export, container):
    result = read(CONTAINERS[container](EXPORTS[export]))
    assert ([(r.prompt, r.text) for r in result.replies], result.broken) == ([("Hi", "Ahoy")], [])


@pytest.mark.parametrize("export", ["LibreChat", "Claude", "Rasa", "OpenTelemetry", "Telegram"])
def test_a_long_chat_alone_in_its_file_reads_like_a_short_one(read, monkeypatch, export):
    monkeypatch.setattr(json_records, "WHOLE_CHARS", 10)
    result = read(json.dumps(EXPORTS[export][0]))
    assert (result.texts, result.broken) == (["Ahoy"], [])


def test_a_nested_chat_may_be_longer_than_json_may_be_deep(read):
    tree = []
    for number in range(200):
        tree = [libre(str(number), None, "Hi" if number % 2 else "Ahoy", children=tree)]
    assert read(json.dumps({"messagesTree": tree})).texts == ["Ahoy"] * 100


@pytest.mark.parametrize(
    "export",
    [
        "sender,Text,isCreatedByUser,error,Message Id,parentMessageId\n"
        "User,Hi,true,false,a,0\nAda,Old,false,false,b,a\nAda,Ahoy,false,false,c,a\n",
        "**User**\nHi\n\n**Ada**\nAhoy\n\n**User**\nBye\n\n"
        "**Ada**\nNo\n*(This is an error message)*",
    ],
    ids=["CSV", "Markdown"],
)
def test_librechats_other_exports_give_what_the_user_saw(read, export):
    assert [(reply.prompt, reply.text) for reply in read(export).replies] == [("Hi", "Ahoy")]


def test_a_tracker_that_is_saved_twice_is_read_once(read):
    tracker = {"sender_id": "s", "events": [event | {"timestamp": 1.7e9} for event in EVENTS]}
    assert read([tracker, tracker]).texts == ["Ahoy"]


@pytest.mark.parametrize(
    "document",
    [
        {"conversations": EXPORTS["Rasa"]},
        {"chats": {"list": EXPORTS["Telegram"]}},
        {"question": {"0": "Hi"}, "answer": {"0": "Ahoy"}},
    ],
    ids=["Rasa", "Telegram", "pandas"],
)
def test_records_are_found_inside_a_document(read, document):
    assert read(json.dumps(document)).texts == ["Ahoy"]


def test_an_empty_envelope_is_refused(read):
    with pytest.raises(InvalidInput, match="not under a usual name"):
        read('{"data": {}}')


def test_naming_an_exports_list_of_messages_keeps_its_branch(read):
    assert read(EXPORTS["Open WebUI"], columns={"text": "chat.messages"}).texts == ["Ahoy"]


def test_a_table_too_long_for_its_branches_says_so(read):
    result = read([libre(str(number), "0", "Ahoy") for number in range(1, 1002)])
    assert (len(result.texts), "other branches" in result.log.notes[0]) == (1001, True)


def test_a_langsmith_conversation_is_its_thread_and_not_its_project(read):
    record = run("llm", None, generation("Ahoy")) | {"extra": {"metadata": {"thread_id": "talk"}}}
    assert read([record]).replies[0].conversation_id == "talk"


def test_an_activity_with_no_roles_asks_for_the_assistant(read):
    records = [
        {"type": "message", "channelId": "web", "from": {"id": who}, "text": text}
        for who, text in [("u", "Hi"), ("b", "Ahoy")]
    ]
    assert ["--assistant" in broken.problem for broken in read(records).broken] == [True, True]
    assert read(records, assistants=["b"]).texts == ["Ahoy"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def test_a_workbook_gives_the_rows_of_each_sheet_of_messages(read):
    header, day = ["id", "date", "reply", "note"], datetime.datetime(2025, 1, 31, 9, 30)
    result = read(
        workbook(
            Totals=[["replies", 2]],
            Jan=[["Chat export"], [], header, [7, day, "Ahoy_x000D_\nmate"]],
            Feb=[header, [], [8, None, "Aye", "x", "beside the table"]],
        )
    )
    assert [(r.position, r.id, r.text, r.timestamp) for r in result.replies] == [
        ("Jan, row 4", "7", "Ahoy\r\nmate", "2025-01-31T09:30:00+00:00"),
        ("Feb, row 3", "8", "Aye", None),
    ]
    assert result.log.skipped == {"other sheet": 1, "row above the header": 1}


def test_a_workbook_with_other_columns_names_them_and_the_option(read):
    data = workbook(Chat=[["n", "said"], [1, "Ahoy"]])
    with pytest.raises(InvalidInput, match=r"'said'.*--column text=NAME"):
        read(data)
    assert read(data, columns={"text": "said"}).texts == ["Ahoy"]


def test_a_damaged_workbook_is_refused(read):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<")
    with pytest.raises(InvalidInput, match=r"as \.xlsx"):
        read(out.getvalue())


def test_a_folder_gives_markdown_only_if_it_is_a_transcript(read, tmp_path):
    (tmp_path / "chat.md").write_text("## User\nHi\n## Assistant\nAhoy\n")
    (tmp_path / "notes.md").write_text("# To do\nExport the rest\n")
    assert read(tmp_path).texts == ["Ahoy"]


def test_a_stray_record_in_an_export_is_not_taken_for_a_reply(read):
    result = read([*EXPORTS["Rasa, broker"], {"sender_id": "s", "event": "typed", "text": "Hm"}])
    assert (result.texts, len(result.broken)) == (["Ahoy"], 1)


def test_rows_that_only_resemble_a_product_are_rows(read):
    assert read([{"type": "bot", "data": {"port": "Dover"}, "text": "Ahoy"}]).texts == ["Ahoy"]
    assert read([{"type": "text", "from": {"role": "bot"}, "conversation": 1, "text": "Aye"}]).texts
