"""Purging, on both databases."""

import os
import pty
import random
import subprocess
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from tests.runs.steps import BAD, GOOD, load, rescore, verdicts, work
from tests.support import services, voices
from tests.support.system import BIN
from voicedrift.cli import voicedrift
from voicedrift.errors import Conflict, InvalidInput
from voicedrift.models import Attempt, Chunk, Delivery, Event, Reply, Run, StoredFingerprint, Tally
from voicedrift.models.database import writing
from voicedrift.operations import purge
from voicedrift.operations.purge import Selection
from voicedrift.personas import calibration, fingerprints
from voicedrift.replies import scoring
from voicedrift.replies import service as reply_service
from voicedrift.runs import queries as run_queries
from voicedrift.runs.sources import StoredTraffic
from voicedrift.schemas import Submission
from voicedrift.voice import Sample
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
        persona, conversation, _ = key.split("-")
        services.answer(BAD, persona, id=key, conversation_id=conversation)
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

    @contextmanager
    def then_score(in_turn=purge._in_turn):
        with in_turn() as session:
            yield session
        assert services.answer(GOOD).judged
        left.add(len(services.rows(Reply, Reply.persona == "fern")))

    monkeypatch.setattr(purge, "_in_turn", then_score)
    assert purge.purge(Selection(persona="fern")).replies == 12
    assert left == {9, 6, 3, 0}


def test_a_purge_needs_a_filter(configure):
    for words in ([], ["--persona", ""], ["--older-than", "30"], ["--older-than", "2999-01-01"]):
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
        services.answer(text, id=name, conversation_id=name)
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
    for selection in (Selection(conversation="c"), Selection(persona="fern"), Selection(before=1)):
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
