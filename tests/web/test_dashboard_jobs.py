"""An owner's jobs on a real server with its workers: builds, logs, learning, a remote embedder."""

import json
import socket
import uuid
from urllib.parse import urlsplit

import pytest

from tests.support import voices
from tests.support.servers import eventually
from tests.web.serving import Server
from tests.web.visiting import ServerVisitor, shown, words
from voicedrift import limits

CARD = json.dumps({"name": "Moss", "description": voices.PROMPT})
CHAT = "side,said\n" + "".join(
    f'person,Hello?\ngardener,"{text}"\n' for text in voices.EXAMPLES if '"' not in text
)
COLUMNS = {"column": "text=said, role=side", "assistant": "gardener"}


@pytest.fixture
def name():
    return f"owned-{uuid.uuid4().hex[:8]}"


@pytest.fixture(scope="module")
def owner(api):
    """Signed in with a review key for the personas that `name` gives."""
    options = ["--scope", "review", "--persona", "owned-*"]
    with ServerVisitor(api.url) as visitor:
        visitor.sign_in(api.system.json("key", "create", *options)["key"])
        yield visitor


def when_done(visitor, response):
    """Follow a page for as long as it asks to be loaded again."""
    assert response.status_code == 200, words(response)
    return eventually(lambda: "refresh" not in (page := visitor.get(response.url)).headers and page)


@pytest.mark.parametrize(
    "source",
    [
        {"replies": "\r\n\r\n".join(voices.EXAMPLES)},
        {"replies": "".join(f"User: Hello?\nAssistant: {text}\n" for text in voices.EXAMPLES)},
        {"files": {"log": ("chat.csv", CHAT)}, **COLUMNS},
        {"prompt": voices.PROMPT},
        {"files": {"card": ("moss.json", CARD)}},
    ],
    ids=["replies", "transcript", "log", "prompt", "card"],
)
def test_a_persona_is_added_and_watched_until_it_scores(api, owner, name, source):
    page = words(when_done(owner, owner.submit("/add-persona", name=f" {name} ", **source)))
    assert "Version 1" in page and "Hello?" not in page
    assert [api.score(name, text)["alert"] for text in (voices.DRAFT, voices.IN_VOICE[0])] == [
        True,
        False,
    ]
    assert list(api.uploads.iterdir()) == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({}, "Give it some replies"),
        ({"replies": "Only <b>one</b> reply, sprout."}, "at least 20 example replies"),
        ({"files": {"card": ("a/../photo.png", b"\x89PNG\r\n\x1a\n")}}, "photo.png is an image"),
        ({"files": {"card": ("moss.json", CARD)}, "prompt": "Be Moss."}, "only one of the two"),
        ({"files": {"log": ("empty.csv", "")}}, "empty.csv is empty"),
        ({"files": {"log": ("chat.csv", CHAT)}, "column": "said"}, "Write each column as"),
    ],
)
def test_a_refused_persona_is_not_made_and_its_form_is_kept(api, owner, name, source, message):
    response = owner.submit("/add-persona", name=name, **source)
    assert response.status_code == 422 and message in words(response)
    assert f'value="{name}"' in response.text and source.get("replies", "") in words(response)
    assert str(api.uploads) not in response.text
    api.get(f"/v1/personas/{name}", 404)


def test_a_persona_is_rebuilt_and_taken_back_but_never_added_twice(api, owner, name):
    api.build_persona(name)
    fewer = "\n".join(voices.EXAMPLES[:30])
    assert "choose another name" in words(owner.submit("/add-persona", name=name, replies=fewer))
    page = when_done(owner, owner.submit(f"/personas/{name}/rebuild", replies=fewer))
    assert "Version 2, of 30 replies" in words(page)
    assert "Version 1, of 50 replies" in words(owner.press(page, "Go back to version 1"))


def test_a_log_is_uploaded_and_its_report_read(api, owner, name):
    api.add_persona(name)
    log = {"log": ("<März>.csv", f"{CHAT}gardener,{voices.DRAFT}\n")}
    refused = owner.submit("/logs", files=log, persona=name, column="text=answer")
    assert refused.status_code == 422 and "<März>.csv" in words(refused)
    page = when_done(owner, owner.submit("/logs", files=log, persona=name, **COLUMNS))
    run = api.get(f"/v1/runs/{page.url.path.rpartition('/')[2]}")
    assert run["replies"] == CHAT.count("\ngardener,") + 1
    assert f"{run['alerts']} of {run['judged']} judged" in words(page)
    report = owner.follow(page, "Read the report")
    assert "unopened" in report.text and "script" not in report.headers["content-security-policy"]
    assert voices.DRAFT in owner.follow(page, "Save as a spreadsheet").text
    assert "<März>.csv" in owner.read("/logs") and list(api.uploads.iterdir()) == []


def test_uploads_and_their_reports_keep_to_the_keys_personas(api, owner, name, persona):
    api.add_persona(name)
    replies = "\n".join(voices.EXAMPLES)
    assert owner.submit("/add-persona", name="unowned", replies=replies).status_code == 403
    lines = [json.dumps({"persona": each, "text": voices.DRAFT}) for each in (name, persona)]
    log = {"log": (f"{name}.jsonl", "\n".join(lines))}
    assert owner.submit("/logs", files=log, persona=persona).status_code == 403
    ours = when_done(owner, owner.submit("/logs", files=log, persona=name))
    assert "1 of 1 judged 1 record was not scored" in words(ours)
    with ServerVisitor(api.url) as admin:
        admin.sign_in(api.key)
        theirs = when_done(admin, admin.submit("/logs", files=log, persona=persona))
    assert "2 of 2 judged" in words(theirs) and theirs.url.path not in owner.get("/logs").text
    for part in ["", "/report", "/csv"]:
        assert owner.get(theirs.url.path + part).status_code == 404


def test_an_upload_past_the_limit_is_refused_unread(api, owner):
    cookies = "; ".join(f"{name}={value}" for name, value in owner.cookies.items())
    request = f"POST /logs HTTP/1.1\r\nHost: x\r\nCookie: {cookies}\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), 60) as connection:
        connection.sendall(f"{request}Content-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_labels_are_learnt_a_threshold_applied_and_both_undone(api, owner, name):
    def in_force():
        persona = api.get(f"/v1/personas/{name}")
        return persona["fingerprint_version"], persona["contract"]["threshold"]

    api.build_persona(name, threshold=0.99)  # So that drift passes, and there are misses to find.
    good, bad = voices.IN_VOICE, [voices.plain_reply(seed) for seed in range(8)]
    texts = {api.score(name, text)["id"]: text for text in good + bad}
    page = owner.submit(f"/personas/{name}/review")
    for _ in texts:
        reply_id, action = shown(page)
        page = owner.submit(action, voice="in" if texts[reply_id] in good else "off")
    assert "Misses 8 of 12" in words(page)

    learnt = owner.press(page, "Learn from the labels")
    assert "False alarms of 4 labelled in voice 0 0 Caught of 8" in words(learnt)
    applied = owner.press(learnt, "Apply")
    version, threshold = in_force()
    assert version == 2 and threshold < 0.99 and "is in force" in words(applied)
    assert api.score(name, voices.plain_reply("new"))["alert"]
    undone = owner.press(applied, "Undo<")
    assert in_force() == (2, 0.99)
    assert "It has learnt" not in words(owner.press(undone, "Undo the learning"))
    assert in_force() == (1, 0.99)


def test_a_mistyped_persona_leaves_no_banner_and_no_taken_id(api, owner, name):
    api.add_persona(name)
    api.score(f"{name}x", voices.DRAFT, 404, id=name)
    assert "failed" not in owner.read("/")
    assert api.score(name, voices.DRAFT, id=name)["alert"]


def test_trying_a_reply_outlasts_a_remote_embedder_that_fails_or_hangs(system, vendors):
    system.env |= vendors.env | {
        "VOICEDRIFT_EMBEDDER": "voyage",
        "VOICEDRIFT_EMBEDDING_TIMEOUT": "1",
    }
    server = Server(system)
    server.build_persona("moss")
    with ServerVisitor(server.url) as visitor:
        visitor.sign_in(server.key)
        for fault, message in [
            ("server_error", "failed on its side"),
            ("bad_key", "refused access"),
            ("hang", "did not answer in time"),
        ]:
            vendors.fail(fault)
            response = visitor.submit("/personas/moss/try", text=voices.DRAFT)
            assert response.status_code == 503 and message in words(response)
            assert f"{voices.DRAFT}</textarea>" in response.text
            assert "In voice" not in words(response)
            vendors.clear_faults()
        assert "Off voice" in words(visitor.submit("/personas/moss/try", text=voices.DRAFT))
        assert "failed" not in visitor.read("/")
