"""Loading, scoring and resuming, on both databases."""

import time

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.runs.steps import BAD, GOOD, Listed, load, numbered, rescore, verdicts, work
from tests.support import services
from voicedrift.chatlogs import Broken
from voicedrift.errors import Conflict, InvalidInput, UnknownPersona, WorkFailed
from voicedrift.models import Chunk, Event, Reply, Run, Tally
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.runs import queries as run_queries
from voicedrift.runs import scorer
from voicedrift.runs import service as run_service
from voicedrift.runs.loader import Loader
from voicedrift.runs.sources import Options, StoredTraffic


def interrupted(records, on_chunk=work):
    with pytest.raises(KeyboardInterrupt):
        load([*records, KeyboardInterrupt()], on_chunk)


@pytest.fixture(autouse=True)
def short_look_ahead(monkeypatch):
    monkeypatch.setattr("voicedrift.runs.sources._HEAD_RECORDS", 4)


def test_a_run_gives_the_live_verdict_for_each_reply_in_order(db, moss):
    log = numbered(12)
    found = verdicts(rescore(log))
    assert [(v["id"], v["text"]) for v in found] == [(r["id"], r["text"]) for r in log]
    for verdict in found[:3]:
        live = services.answer(verdict["text"]).model_dump()
        assert verdict["score"] == pytest.approx(live["score"], abs=1e-5)
        assert (verdict["alert"], verdict["reasons"]) == (live["alert"], live["reasons"])
        assert live.keys() - verdict.keys() == {"outcome", "original_score", "recovery"}
    assert [v["alert"] for v in found[:3]] == [True, False, False]


def test_rescoring_stored_traffic_leaves_it_alone_and_announces_only_the_run(db, llm, add_persona):
    add_persona(action="auto_recover")
    for number, text in enumerate([GOOD, BAD]):
        services.answer(text, id=f"r{number}")
    before = [services.rows(model) for model in (Reply, Tally)], len(llm.requests)
    events = {event.id for event in services.rows(Event)}
    found = verdicts(rescore(StoredTraffic("moss"), threshold=0))
    assert [(v["id"], v["text"], v["threshold"]) for v in found] == [
        ("r0", GOOD, 0),
        ("r1", BAD, 0),
    ]
    assert ([services.rows(model) for model in (Reply, Tally)], len(llm.requests)) == before
    assert [e.type for e in services.rows(Event) if e.id not in events] == ["run.finished"]


def test_stored_traffic_is_paged_without_losing_replies_of_the_same_moment(db, moss, monkeypatch):
    monkeypatch.setattr("voicedrift.runs.sources._PAGE", 2)
    for number in range(6):
        services.answer(GOOD, id=f"r{number}")
    services.change(Reply, created_at=2000)
    services.change(Reply, Reply.id == "r3", created_at=500)
    assert [reply.id for reply in StoredTraffic(None, since=1000)] == ["r0", "r1", "r2", "r4", "r5"]


def test_an_interrupted_run_resumes_without_scoring_anything_again(db, moss):
    log = numbered(23)
    interrupted(log[:12])
    [stopped] = run_queries.recent(5)
    assert (stopped.state, stopped.error, stopped.done) == ("failed", run_service.STOPPED, 10)
    loaded = load(log, work)
    assert (loaded.run_id, loaded.resumed) == (stopped.id, 10)
    assert [v["id"] for v in verdicts(loaded.run_id)] == [r["id"] for r in log]


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    stop=st.integers(5, 22), at=st.integers(1, 22), cut=st.integers(0, 22), new=st.integers(0, 7)
)
@example(stop=22, at=10, cut=22, new=0)
def test_a_log_that_changed_before_the_resume_is_scored_as_it_is_now(db, moss, stop, at, cut, new):
    log = numbered(22)
    interrupted(log[:stop], work if stop % 2 else lambda _: None)
    log[at : at + cut] = numbered(new, start=100)
    run_id = rescore(log)
    assert [(v["id"], v["text"]) for v in verdicts(run_id)] == [(r["id"], r["text"]) for r in log]
    assert run_queries.status(run_id).alerts == sum(BAD in reply["text"] for reply in log)


def test_a_command_that_is_still_alive_keeps_its_run_to_itself(db, moss):
    with Loader("log") as first:
        held = first.load(Listed(numbered(12)), Options(persona="moss"), work, print).run_id
        other = rescore(numbered(7))
        assert (len(verdicts(held)), len(verdicts(other))) == (12, 7)


def test_a_run_whose_results_were_not_written_resumes_but_a_delivered_one_does_not(db, moss):
    with pytest.raises(OSError, match="full"), Loader("log") as loader:
        first = loader.load(Listed(numbered(7)), Options(persona="moss"), work, print)
        raise OSError("The disk is full.")
    assert load(numbered(7))[:2] == (first.run_id, 7)
    assert load(numbered(7)).run_id != first.run_id


def test_the_sweep_stops_a_run_whose_command_vanished(db, moss):
    run_id = load(numbered(7)).run_id
    services.change(Run, holder="killed", leased_until=time.time())
    assert scorer.due() == []
    run_service.close_overdue()
    assert run_queries.status(run_id).state == "scoring"
    services.change(Run, leased_until=time.time() - 3600)
    run_service.close_overdue()
    assert (run_queries.status(run_id).error, scorer.due()) == (run_service.STOPPED, [])


def test_a_killed_commands_run_is_resumed_once_its_lease_runs_out(db, moss):
    interrupted(numbered(12))
    services.change(Run, state="reading", holder="killed", leased_until=time.time() + 0.5)
    [killed] = services.rows(Run)
    assert load(numbered(12)) == (killed.id, 10)


def test_a_persona_rebuilt_mid_run_keeps_its_pinned_version(db, moss):
    from voicedrift.models.database import writing
    from voicedrift.personas import fingerprints

    def rebuild(_):
        with writing() as session:
            persona = fingerprints.lock_persona(session, "moss")
            same = fingerprints.load(persona.fingerprint_id)
            fingerprints.add_version(session, persona, same, origin="build", prompt=None)

    def versions(**options):
        return {v["fingerprint_version"] for v in verdicts(rescore(numbered(12), **options))}

    assert (versions(on_chunk=rebuild), versions(), versions(version=2)) == ({1}, {4}, {2})


def test_a_persona_removed_mid_run_fails_the_run_visibly(db, moss):
    def remove_after_one_chunk(_):
        work()
        if persona_queries.summaries():
            persona_service.remove("moss")

    with pytest.raises(WorkFailed, match="'moss' was removed"):
        load(numbered(20), remove_after_one_chunk)
    [run] = run_queries.recent(5)
    with pytest.raises(Conflict, match="'moss' was removed"):
        run_queries.as_csv(run.id)
    assert [event.type for event in services.rows(Event)] == ["run.failed"]


def test_a_chunk_that_keeps_crashing_its_worker_fails_the_run(db, moss):
    run_id = load(numbered(3)).run_id
    services.change(Chunk, crashes=9)
    work()
    assert "crashed its worker" in run_queries.status(run_id).error


def test_each_speaker_is_scored_as_their_own_persona(moss, add_persona):
    add_persona("fern", threshold=1.0)
    speakers = ["moss", "FERN", None, "Gardener", "Narrator", "Stranger"]
    log = [{"text": BAD, "persona": speaker} for speaker in speakers]
    run_id = rescore(log, speakers={"gardener": "fern", "Narrator": None})
    assert [(v["persona"], v["alert"]) for v in verdicts(run_id)] == [
        ("moss", True),
        ("fern", False),
    ] * 2
    run = run_queries.status(run_id)
    assert run.skipped == {"speaker left out": 1}
    assert [(p["position"], "'Stranger'" in p["problem"]) for p in run.problems] == [
        ("line 6", True)
    ]


@pytest.mark.parametrize(("speaker", "persona"), [("Old Moss", "moss"), ("fern", "fern")])
def test_a_sole_speaker_is_scored_with_a_note_on_who_they_were_taken_for(
    moss, add_persona, speaker, persona
):
    add_persona("fern")
    run_id = rescore([{"text": GOOD, "persona": speaker}] * 6)
    assert {v["persona"] for v in verdicts(run_id)} == {persona}
    assert speaker in run_queries.status(run_id).notes[0]


@pytest.mark.parametrize(
    ("log", "options", "error", "words"),
    [
        ([], {}, InvalidInput, "no assistant reply"),
        ([Broken("line 1", "cut off")], {}, InvalidInput, "line 1: cut off"),
        ([GOOD], {"persona": None}, InvalidInput, "--persona"),
        ([GOOD], {"persona": "nobody"}, UnknownPersona, "nobody"),
        ([GOOD], {"speakers": {"a": "nobody"}}, UnknownPersona, "nobody"),
        ([GOOD], {"version": 7}, Conflict, "no version 7"),
    ],
)
def test_a_run_that_cannot_start_says_why_and_stores_nothing(moss, log, options, error, words):
    with pytest.raises(error, match=words):
        load(log, **options)
    assert run_queries.recent(5) == []


def test_without_stored_text_a_scored_run_keeps_none(db, moss, configure):
    configure(VOICEDRIFT_STORE_TEXT="false")
    run_id = rescore([{"text": BAD, "prompt": "my secret question"}])
    [verdict], [chunk] = verdicts(run_id), services.rows(Chunk)
    assert (verdict["text"], verdict["alert"]) == (None, True)
    assert not any(word in chunk.records + chunk.results for word in (b"secret", b"Certainly"))


def test_without_stored_text_a_stopped_run_keeps_none_and_still_resumes(db, moss, configure):
    configure(VOICEDRIFT_STORE_TEXT="false")
    interrupted(numbered(12), on_chunk=lambda _: None)
    assert not any(b"Certainly" in chunk.records for chunk in services.rows(Chunk))
    assert [verdict["id"] for verdict in verdicts(rescore(numbered(12)))] == [
        f"r{n}" for n in range(12)
    ]


@pytest.mark.parametrize(("live_replies", "at_once"), [(0, 2), (1, 1)])
def test_fewer_chunks_are_scored_at_once_beside_live_traffic(
    moss, monkeypatch, live_replies, at_once
):
    load(numbered(20))
    monkeypatch.setattr(scorer, "_LATELY_SECONDS", 3600)
    for _ in range(live_replies):
        services.answer(GOOD)
    assert chunks_at_once(monkeypatch) == at_once


@pytest.mark.parametrize(("cores", "at_once"), [(2, 1), (4, 2)])
def test_a_bulk_process_takes_a_second_chunk_only_with_cores_to_spare(
    moss, monkeypatch, configure, cores, at_once
):
    load(numbered(20))
    configure(VOICEDRIFT_BROKER_URL="redis://127.0.0.1:1/0")  # Never called.
    monkeypatch.setattr(scorer, "_CORES", cores)
    assert chunks_at_once(monkeypatch) == at_once


def chunks_at_once(monkeypatch):
    scorer._has_live_traffic.cache_clear()
    leased = []

    def take_another(chunk):
        leased.append(chunk.id)
        scorer.score_next()
        return []

    monkeypatch.setattr(scorer, "_take", take_another)
    scorer.score_next()
    return len(leased)
