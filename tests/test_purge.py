"""Purging, on both databases."""

import os
import pty
import random
import subprocess
import time
from unittest.mock import Mock

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, example, given
from hypothesis import settings as examples
from hypothesis import strategies as st

from tests.runs.steps import BAD, GOOD, load, rescore, verdicts, work
from tests.support import services, voices
from tests.support.servers import eventually
from tests.support.system import BIN
from voicedrift.cli import voicedrift
from voicedrift.errors import BadSetting, Conflict, DatabaseUnavailable, InvalidInput
from voicedrift.models import Attempt, Chunk, Delivery, Event, Reply, Run, StoredFingerprint, Tally
from voicedrift.models.database import writing
from voicedrift.models.reach import Reach
from voicedrift.models.selection import Selection
from voicedrift.operations import purge, retention
from voicedrift.operations.retention import Retention
from voicedrift.personas import calibration, fingerprints
from voicedrift.replies import scoring
from voicedrift.replies import service as reply_service
from voicedrift.runs import queries as run_queries
from voicedrift.runs.sources import StoredTraffic
from voicedrift.schemas import Submission
from voicedrift.settings import settings
from voicedrift.text import storable
from voicedrift.voice import Sample
from voicedrift.webhooks import events as webhook_events
from voicedrift.webhooks import service as webhook_service

DAY = 86400
NOW = time.time()
ALL = {f"{p}-{c}-{age}" for p in ("moss", "fern") for c in "ab" for age in ("old", "new")}


@pytest.fixture
def traffic(add_persona, monkeypatch):
    """An alert for each id in ALL, each with a delivery and an attempt, and a run of them all."""
    monkeypatch.setattr(purge, "_BATCH", 3)
    add_persona("moss")
    add_persona("fern")
    for key in sorted(ALL):
        persona, conversation, age = key.split("-")
        metadata = {"user": {"id": conversation}, "age": age}
        services.answer(BAD, persona, id=key, conversation_id=conversation, metadata=metadata)
    services.change(Reply, Reply.id.endswith("old"), created_at=NOW - 40 * DAY)
    events = services.rows(Event)
    # It wants no later event, so its deliveries are only those made here.
    new = webhook_service.NewEndpoint(url="http://127.0.0.1/", personas=["-"], allow_private=True)
    endpoint = webhook_service.add(new).id
    with writing() as session:
        for event in events:
            key = event.reply_id
            session.add(Delivery(id=key, endpoint_id=endpoint, event_id=event.id, created_at=NOW))
            session.flush()
            session.add(Attempt(delivery_id=key, created_at=NOW, seconds=0))
    return rescore(StoredTraffic(None), persona=None)


def stored_ids():
    return {reply.id for reply in services.rows(Reply)}


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        (Selection(before=NOW - 30 * DAY), ["old"]),
        (Selection(persona="fern"), ["fern"]),
        (Selection(conversation="a"), ["-a-"]),
        (Selection(NOW - 30 * DAY, "moss", "b"), ["old", "moss", "-b-"]),
        (Selection(conversation="%"), ["nothing"]),
        (Selection(ids=frozenset(["moss-a-old", "moss-a-new", "moss"])), ["moss-a"]),
        (Selection(metadata={"user.id": "b"}), ["-b-"]),
        (Selection(metadata={"user.id": "b", "age": "new"}, persona="fern"), ["fern-b-new"]),
        (Selection(metadata={"user.id": "old"}), ["nothing"]),
        (Selection(metadata={"age": "old"}, reach=Reach(("fe*",))), ["fern", "old"]),
        (Selection(before=NOW - 30 * DAY, reach=Reach(("moss",))), ["moss", "old"]),
    ],
)
def test_a_purge_takes_what_meets_every_filter_from_everywhere(db, traffic, selection, words):
    gone = {key for key in ALL if all(word in key for word in words)}
    before, counted = verdicts(traffic), purge.count(selection)
    assert stored_ids() == ALL
    done = purge.purge(selection)
    assert done.model_copy(update={"overwritten": False}) == counted
    assert {done.replies, done.events, done.deliveries, done.attempts, done.run_replies} == {
        len(gone)
    }
    assert stored_ids() == {event.reply_id for event in services.rows(Event)} - {None} == ALL - gone
    assert {row.id for row in services.rows(Delivery)} == ALL - gone
    assert {row.delivery_id for row in services.rows(Attempt)} == ALL - gone
    assert verdicts(traffic) == [verdict for verdict in before if verdict["id"] not in gone]
    run = run_queries.status(traffic)
    assert (run.alerts, run.skipped.get("purged", 0)) == (len(ALL - gone), len(gone))


def test_only_whole_tallies_go(db):
    with writing() as session:
        session.add_all(Tally(persona=name, hour=hour) for name in "ab" for hour in (9, 10))

    def left_after(**filters):
        purge.purge(Selection(**filters))
        return sorted(f"{tally.persona}{tally.hour}" for tally in services.rows(Tally))

    assert len(left_after(persona="a", conversation="c")) == 4
    assert len(left_after(persona="a", ids=frozenset("r"))) == 4
    assert len(left_after(before=NOW, reach=Reach(("c",)))) == 4
    assert left_after(before=10.5 * 3600) == ["a10", "b10"]
    assert left_after(persona="a") == ["b10"]


def test_a_run_of_a_log_ages_from_when_it_was_stored_and_goes_whole(db, add_persona):
    add_persona()
    rescore([{"text": GOOD, "timestamp": "2001-01-01T00:00:00+00:00"}])
    assert purge.purge(Selection(before=NOW - DAY)).run_replies == 0
    assert purge.purge(Selection(before=time.time())).run_replies == 1
    assert services.rows(Run) == services.rows(Chunk) == []


def test_a_purge_by_age_keeps_what_still_awaits_a_verdict(db, add_persona):
    add_persona()
    reply_service.accept(
        [Submission.of("moss", text=GOOD, id=key) for key in ("waiting", "failed")]
    )
    services.change(Reply, Reply.id == "failed", state="failed", due_at=None)
    run_id = load([GOOD, BAD]).run_id
    done = purge.purge(Selection(before=time.time()))
    assert (done.replies, done.awaiting, stored_ids()) == (1, 3, {"waiting"})
    work()
    assert len(verdicts(run_id)) == 2


def test_a_conversation_purged_from_a_run_under_way_is_not_in_its_results(db, add_persona):
    add_persona()
    run_id = load([{"text": GOOD, "conversation_id": name} for name in "aba"]).run_id
    purge.purge(Selection(conversation="a"))
    work()
    assert [verdict["conversation_id"] for verdict in verdicts(run_id)] == ["b"]


def test_purged_text_is_gone_from_the_database_files(add_persona, tmp_path):
    add_persona()
    pick = random.Random(1)
    names = [pick.choice(["quokka", "wombat", "numbat"]) for _ in range(1500)]
    texts = [f"{BAD[: pick.randrange(200)]} {name}word {GOOD}" for name in names]
    asked = [services.request(t, conversation_id=n) for t, n in zip(texts, names, strict=True)]
    reply_service.accept([request.reply for request in asked])
    # Rows that change size move between pages, and that leaves copies behind.
    scoring.score(asked)
    rescore(StoredTraffic(None))

    def is_on_disk(word):
        return any(word in path.read_bytes() for path in (tmp_path / "home").iterdir())

    for name in ("quokka", "wombat"):
        assert is_on_disk(f"{name}word".encode())
        assert purge.purge(Selection(conversation=name)).overwritten
        assert not is_on_disk(name.encode())
    assert is_on_disk(b"numbatword")


def test_live_scoring_goes_on_during_a_purge(db, traffic, monkeypatch):
    scoring.score([services.request(BAD, "fern", id=f"more-{n}") for n in range(8)])
    left = set()

    def then_score(delete, in_turn=purge._in_turn):
        deleted = in_turn(delete)
        assert services.answer(GOOD).judged
        left.add(len(services.rows(Reply, Reply.persona == "fern")))
        return deleted

    monkeypatch.setattr(purge, "_in_turn", then_score)
    assert purge.purge(Selection(persona="fern")).replies == 12
    assert left == {9, 6, 3, 0}


def test_a_purge_needs_a_filter(configure):
    for words in (
        [],
        ["--persona", ""],
        ["--id", ""],
        ["--metadata", "user="],
        ["--metadata", "a=1", "--metadata", "a=2"],
        ["--older-than", "30"],
        ["--older-than", "2999-01-01"],
    ):
        assert CliRunner().invoke(voicedrift, ["purge", "--yes", *words]).exit_code == 2
    with pytest.raises(InvalidInput):
        Selection()


def test_the_command_counts_asks_on_a_terminal_and_deletes(system, traffic):
    words = ["purge", "--older-than", "30d"]
    assert "Would delete 4 replies" in CliRunner().invoke(voicedrift, [*words, "--dry-run"]).stdout
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")
    asked = subprocess.run(
        [BIN / "voicedrift", *words], env=system.env, stdin=terminal, capture_output=True, text=True
    )
    os.close(keyboard)
    os.close(terminal)
    assert (asked.returncode, "This deletes 4 replies" in asked.stderr) == (1, True)
    assert stored_ids() == ALL
    assert system.json(*words, "--yes")["replies"] == 4


PRIVATE = "Certainly, Ann Quokka! Your parcel is on its way to 4 Quokka Lane."


@pytest.fixture
def calibrated(add_persona):
    """Versions 2 and 3 have learnt a reply of Ann's, and version 3 one of Bob's too."""
    add_persona()
    for name, text in [("ann", PRIVATE), ("bob", voices.IN_VOICE[0])]:
        services.answer(text, id=name, conversation_id=name, metadata={"user": name})
        reply_service.set_label(name, True)
        calibration.calibrate("moss", calibration.stored("moss"))
    services.change(Reply, Reply.id == "ann", created_at=NOW - 40 * DAY)
    services.change(
        StoredFingerprint, StoredFingerprint.version > 1, health={"outliers": [PRIVATE]}
    )


def versions():
    return sorted(services.rows(StoredFingerprint), key=lambda row: row.version)


def learnt():
    return [sorted(one.group for one in fingerprints.load(row.id).lessons) for row in versions()]


@pytest.mark.parametrize(
    ("selection", "left"),
    [
        (Selection(conversation="ann"), ["bob"]),
        (Selection(before=NOW - 30 * DAY), ["bob"]),
        (Selection(ids=frozenset(["ann"])), ["bob"]),
        (Selection(metadata={"user": "ann"}), ["bob"]),
        (Selection(persona="moss"), []),
    ],
)
def test_a_purge_reaches_every_fingerprint_and_every_cache(db, calibrated, selection, left):
    assert learnt() == [[], ["ann"], ["ann", "bob"]]
    assert not services.answer(PRIVATE, conversation_id="ann").alert
    assert purge.count(selection).lessons == purge.purge(selection).lessons == 2 - len(left)
    assert learnt() == [[], [], left]
    assert not any(b"Quokka" in row.data or "Quokka" in str(row.health) for row in versions())
    assert services.answer(PRIVATE).alert


def test_other_purges_leave_a_fingerprint_as_it_is(calibrated):
    before = versions()
    for selection in (
        Selection(conversation="c"),
        Selection(persona="fern"),
        Selection(before=1),
        Selection(ids=frozenset("c")),
        Selection(metadata={"user": "c"}),
        Selection(conversation="ann", reach=Reach(("fern",))),
    ):
        assert purge.purge(selection).lessons == 0
    assert versions() == before


def test_what_was_learnt_from_a_file_goes_by_its_conversation_or_first_version(add_persona):
    add_persona()
    for names in ("ab", "c"):
        log = [Sample(f"{PRIVATE} {name}", False, name, "log.jsonl") for name in names]
        calibration.calibrate("moss", calibration.Log(log))
    purge.purge(Selection(conversation="a"))
    assert learnt() == [[], ["b"], ["b", "c"]]
    purge.purge(Selection(before=versions()[-1].created_at))
    assert learnt() == [[], [], ["c"]]


def test_a_calibration_under_way_does_not_bring_purged_text_back(calibrated, monkeypatch):
    def learn_then_purge(*arguments, learn=calibration.learn):
        purge.purge(Selection(conversation="ann"))
        return learn(*arguments)

    monkeypatch.setattr(calibration, "learn", learn_then_purge)
    with pytest.raises(Conflict):
        calibration.calibrate("moss", calibration.Log([Sample(BAD, False)]))


def test_an_unreadable_fingerprint_is_named_once_all_else_is_purged(calibrated):
    services.change(StoredFingerprint, StoredFingerprint.version == 2, data=b"damaged")
    with pytest.raises(InvalidInput, match="'moss' cannot be read"):
        purge.purge(Selection(conversation="ann"))
    assert stored_ids() == {"bob"}
    assert b"Quokka" not in versions()[-1].data


@examples(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(key=st.text(min_size=1), value=st.text(min_size=1) | st.integers(), listed=st.booleans())
@example(key="user", value="Zoë 李", listed=False)
def test_any_metadata_value_finds_its_reply_and_no_other(db, key, value, listed):
    def accept(reply_id, metadata):
        scoring.score([services.request(GOOD, "nobody", id=reply_id, metadata=metadata)])

    accept("meant", {key: [value] if listed else value})
    accept("longer", {key: f"{value}1"})
    accept("elsewhere", {f"{key}1": value})
    purge.purge(Selection(metadata={storable(key): storable(str(value))}), rewrite=False)
    assert stored_ids() == {"longer", "elsewhere"}
    purge.purge(Selection(persona="nobody"), rewrite=False)


def test_erasing_a_user_takes_the_episodes_of_their_conversations(db, traffic):
    episodes = [
        webhook_events.NewEvent("conversation.drifted", name, {}, "moss", name) for name in "ab"
    ]
    with writing() as session:
        webhook_events.announce(session.connection(), episodes)
    selection = Selection(metadata={"user.id": "a"})
    assert purge.count(selection).events == purge.purge(selection).events == 5
    assert {event.conversation_id for event in services.rows(Event)} == {"b", None}


def test_an_id_takes_the_reply_that_failed_because_it_had_the_same(db, traffic):
    reply_service.keep_conflicts([Submission.of("moss", text=GOOD, id="moss-a-new")])
    services.answer(GOOD, id="moss-a-new~my-own-1")
    assert purge.purge(Selection(ids=frozenset(["moss-a-new"]))).replies == 2
    assert stored_ids() == ALL - {"moss-a-new"} | {"moss-a-new~my-own-1"}


@pytest.mark.parametrize("filters", [{"ids": frozenset(["one"])}, {"metadata": {"user": "her"}}])
def test_an_erased_reply_leaves_the_history_of_a_later_failure(db, add_persona, filters):
    add_persona()
    said = ["I am Philippa.", BAD, "And the roses?", GOOD, "Thanks."]
    history = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(said)]
    services.answer(BAD, id="one", conversation_id="hers", metadata={"user": "her"})
    for name in ("hers", "his"):
        services.answer(GOOD, "fern", id=name, conversation_id=name, messages=history)
    purge.purge(Selection(**filters))
    left = {one.id: Submission.model_validate_json(one.submission) for one in services.rows(Reply)}
    assert [one.content for one in left["hers"].messages] == said[2:]
    assert [one.content for one in left["his"].messages] == said

    add_persona("fern")
    reply_service.reopen_failures()
    assert reply_service.retry("hers")[0][1].answer.outcome == "shipped"


def test_an_interrupted_erasure_of_a_user_still_finds_the_copies(traffic):
    selection = Selection(metadata={"user.id": "a"})
    next(step for step in purge.steps(selection.resolved(), 3) if step.get("replies"))
    purge.purge(selection)
    assert {verdict["conversation_id"] for verdict in verdicts(traffic)} == {"b"}


def test_retention_takes_turns_outlasts_an_outage_and_then_rests(db, traffic, monkeypatch):
    monkeypatch.setattr(retention, "_TURN_SECONDS", 0)
    monkeypatch.setattr(retention, "_STEP_ROWS", 3)
    keeper, left = Retention(30 * DAY), set()
    with monkeypatch.context() as outage, pytest.raises(DatabaseUnavailable):
        outage.setattr(purge.Lessons, "remove", Mock(side_effect=DatabaseUnavailable))
        keeper.advance()
    for _ in range(10):
        keeper.advance()
        left.add(len(stored_ids()))
    assert left == {8, 5, 4}
    assert {verdict["id"] for verdict in verdicts(traffic)} == stored_ids()
    services.change(Reply, created_at=NOW - 40 * DAY)
    for _ in range(10):
        keeper.advance()
    assert stored_ids() == {key for key in ALL if "new" in key}


def test_a_server_deletes_old_replies_by_itself(system, traffic):
    system.start("serve", "--port", 0, env={"VOICEDRIFT_RETENTION": "30d"})
    eventually(lambda: stored_ids() == {key for key in ALL if "new" in key})


@pytest.mark.parametrize("age", ["30", "6m", "90m", "0d", "-1d", "1y", "off"])
def test_a_retention_that_could_be_misread_is_refused(configure, age):
    assert settings().retention is None
    configure(VOICEDRIFT_RETENTION=age)
    with pytest.raises(BadSetting, match=r"VOICEDRIFT_RETENTION.*30d"):
        settings()
