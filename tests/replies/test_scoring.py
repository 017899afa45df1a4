import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import voices
from tests.support.services import answer, build_from_examples, change, request, retried, rows
from voicedrift import Fingerprint, errors
from voicedrift.models import Event, Reply, StoredFingerprint, Tally
from voicedrift.operations import sweep
from voicedrift.personas import service as persona_service
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import scoring
from voicedrift.replies import service as reply_service
from voicedrift.schemas import ContractChange, Submission
from voicedrift.testing import FakeClient
from voicedrift.text import quoted_phrases

IN, OFF = voices.IN_VOICE[0], voices.OFF_VOICE[0]


@pytest.fixture
def voyage(configure, vendors):
    configure(**vendors.env, VOICEDRIFT_EMBEDDER="voyage", VOICEDRIFT_EMBEDDING_RPM=100_000)
    return vendors


def test_a_built_persona_scores_as_the_library_does_alone_or_in_a_batch(db):
    build_from_examples()
    texts = [*voices.IN_VOICE, *voices.OFF_VOICE]
    expected = Fingerprint.from_replies(voices.EXAMPLES).score(texts)
    together = [each.answer for each in scoring.score([request(text) for text in texts])]
    for verdicts in (together, [answer(text) for text in texts]):
        assert [v.score for v in verdicts] == [each.score for each in expected]
        assert [v.distance for v in verdicts] == pytest.approx(
            [e.distance for e in expected], abs=1e-6
        )
        assert [v.alert for v in verdicts] == [False] * 4 + [True] * 4


def test_cosine_scoring_is_the_specified_formula(voyage):
    build_from_examples(scoring="cosine")
    mean = np.mean([voyage.vector_for(text) for text in voices.EXAMPLES], axis=0)
    for text in (voices.EXAMPLES[0], *voices.OFF_VOICE):
        expected = 1 - voyage.vector_for(text) @ mean / np.linalg.norm(mean)
        verdict = answer(text)
        assert verdict.distance == pytest.approx(expected, abs=1e-5)
        assert verdict.score == min(verdict.distance, 1)
    assert {asked.body["model"] for asked in voyage.requests} == {"voyage-3-large"}


@pytest.mark.parametrize("scoring_name", ["voice", "cosine"])
@pytest.mark.parametrize("text", ["", "Okay!", "```python\nprint('a long line of code')\n```"])
def test_too_little_text_is_not_judged(add_persona, scoring_name, text):
    add_persona(action="block", scoring=scoring_name)
    verdict = answer(text)
    assert (verdict.judged, verdict.alert, verdict.outcome) == (False, False, "shipped")
    assert verdict.text == text


def test_the_contract_overrides_the_workspace_file(add_persona, configure, tmp_path):
    add_persona()
    assert (answer(OFF).threshold, answer(OFF).outcome) == (0.30, "warned")
    path = tmp_path / "voicedrift.toml"
    path.write_text(
        '[engine.pipeline.drift_detection]\nthreshold = 0.25\naction_on_alert = "block"'
    )
    configure(VOICEDRIFT_CONFIG=path)
    assert (answer(OFF).threshold, answer(OFF).outcome) == (0.25, "blocked")
    for audience, threshold in {"support": 0.20, "general": 0.30, "creative": 0.45}.items():
        persona_service.set_contract("moss", ContractChange(audience=audience, action="warn"))
        assert (answer(OFF).threshold, answer(OFF).outcome) == (threshold, "warned")
    persona_service.set_contract("moss", ContractChange(inherit=True))
    assert (answer(OFF).threshold, answer(OFF).outcome) == (0.25, "blocked")


def test_a_blocked_verdict_holds_none_of_the_text(add_persona):
    add_persona(action="block")
    verdict = answer(OFF)
    assert verdict.text is None
    assert verdict.reasons
    assert not quoted_phrases(verdict.reasons)


def test_the_same_id_from_many_threads_gives_one_verdict_and_one_alert(db, add_persona):
    add_persona()
    batch = [request(OFF, id=f"r{number % 5}") for number in range(10)]
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(scoring.score, [batch, batch[::-1]] * 3))
    verdicts = {each.answer.model_dump_json() for result in results for each in result}
    assert len(verdicts) == len(rows(Reply)) == len(rows(Event)) == 5
    assert sum(tally.alerts for tally in rows(Tally)) == 5


def test_other_text_under_a_used_id_is_an_error_and_changes_nothing(db, add_persona):
    add_persona()
    first, clash = scoring.score([request(IN, id="r"), request(OFF, id="r")])
    assert isinstance(clash.answer, errors.IdConflict)
    assert isinstance(answer(OFF, id="r"), errors.IdConflict)
    with pytest.raises(errors.IdConflict):
        reply_service.accept(
            [Submission.of("moss", text=IN, id="new"), Submission.of("moss", text=OFF, id="r")]
        )
    assert reply_queries.find("r") == first.answer
    assert len(rows(Reply)) == 1


def test_a_clash_that_nobody_waits_for_is_kept_as_a_failure(db, add_persona):
    add_persona()
    answer(IN, id="r")
    reply_service.adopt([Submission.of("moss", text=OFF, id="r")])
    [failure] = reply_queries.failures(reply_queries.Filter()).items
    assert failure.error_code == "id_conflict"
    reply_service.reopen_failures()
    assert retried(failure.id).text == OFF


def test_a_reply_for_an_unknown_persona_is_kept_until_there_is_one(db, add_persona):
    assert isinstance(answer(OFF, id="r"), errors.UnknownPersona)
    assert reply_queries.find("r").state == "failed"
    add_persona()
    assert reply_service.reopen_failures() == 1
    assert [retried(key).outcome for key in sweep.replies_to_score()] == ["warned"]
    assert reply_queries.failures(reply_queries.Filter()).items == []


def test_while_the_embedder_is_down_a_reply_waits_and_is_never_in_voice(db, voyage):
    build_from_examples()
    voyage.fail("server_error")
    assert isinstance(answer(OFF, id="r"), errors.ProviderUnavailable)
    assert reply_queries.find("r").state == "pending"
    voyage.clear_faults()
    change(Reply, due_at=0)
    assert [retried(key).outcome for key in sweep.replies_to_score()] == ["warned"]


def test_a_reply_fails_visibly_when_the_embedder_stays_down(voyage):
    build_from_examples()
    voyage.fail("server_error")
    reply_service.accept([Submission.of("moss", text=OFF, id="r")])
    change(Reply, created_at=0)
    reply_service.retry("r")
    assert [(f.id, f.error_code) for f in reply_queries.failures(reply_queries.Filter()).items] == [
        ("r", "provider_unavailable")
    ]


def test_one_refused_text_does_not_fail_its_batch(voyage):
    build_from_examples()
    voyage.fail("bad_request", text="Great question")
    good, bad = scoring.score([request(IN), request(OFF)])
    assert good.answer.outcome == "shipped"
    assert isinstance(bad.answer, errors.ProviderRejected)


def test_vectors_of_different_embedders_are_never_compared(add_persona, voyage):
    add_persona()
    assert "VOICEDRIFT_EMBEDDER" in str(answer(IN))
    assert voyage.requests == []


def test_odd_characters_are_stored_alike_on_both_databases(db, add_persona):
    add_persona()
    odd, kept = "nul\x00 lone\ud83d 🌱 שלום", "nul\ufffd lone\ufffd 🌱 שלום"
    verdict = answer(
        f"{OFF} {odd}",
        id=odd,
        conversation_id=odd,
        metadata={"k": odd, "n": 2**70, "path": r"c:\u0000"},
    )
    assert verdict == reply_queries.find(kept)
    assert (verdict.text, verdict.conversation_id) == (f"{OFF} {kept}", kept)
    assert verdict.metadata == {"k": kept, "n": 2**70, "path": r"c:\u0000"}


def test_verdicts_can_be_stored_without_text(add_persona, configure):
    configure(VOICEDRIFT_STORE_TEXT="false")
    add_persona()
    assert answer(OFF, **FIRST).text == answer(OFF, **FIRST).text == OFF
    [row] = rows(Reply)
    assert (row.draft, row.submission, quoted_phrases(row.reasons)) == (None, None, [])
    assert row.user_message is None


def test_callers_are_told_to_slow_down_when_too_much_is_waiting(add_persona, configure):
    configure(VOICEDRIFT_MAX_BACKLOG=2)
    add_persona()
    reply_service.accept([Submission.of("moss", text=IN) for _ in range(2)])
    with pytest.raises(errors.Overloaded):
        reply_service.accept([Submission.of("moss", text=IN)])


@pytest.mark.parametrize(
    "fields",
    [
        {"text": "x" * 100_001},
        {"id": "x" * 201},
        {"messages": [{"role": "user", "content": "x"}] * 2001},
        {"messages": [{"role": "user", "content": "x" * 600_000}] * 2},
        {"metadata": {"k": "x" * 20_000}},
        {"metadata": {"k": json.loads("[" * 70 + "]" * 70)}},
    ],
    ids=["text", "id", "turns", "history", "metadata", "nesting"],
)
def test_input_past_a_limit_is_refused_by_name(fields):
    with pytest.raises(errors.TooLarge, match=f"`{next(iter(fields))}`"):
        Submission.of("moss", **{"text": IN} | fields)


@pytest.mark.parametrize("moment", ["1970-01-01T00:00:00+01:00", "2999-12-31T23:00:00-05:00"])
def test_a_timestamp_that_leaves_the_range_in_utc_is_refused_before_it_is_queued(moment):
    with pytest.raises(errors.InvalidInput, match="between the years"):
        Submission.of("moss", text=IN, timestamp=moment)


def test_a_reply_that_waited_is_counted_and_listed_under_its_acceptance(add_persona, db):
    add_persona()
    asked, two_days_ago = request(OFF), time.time() - 2 * 86_400
    reply_service.accept([asked.reply])
    change(Reply, created_at=two_days_ago)
    scoring.score([asked])
    [reply], [tally] = rows(Reply), rows(Tally)
    assert reply.created_at == reply.alerted_at == two_days_ago
    assert (tally.hour, tally.alerts) == (two_days_ago // 3600, 1)


FIRST = {"id": "1", "conversation_id": "ann", "messages": [{"role": "user", "content": "I'm Ann"}]}


@pytest.mark.parametrize("state", ["pending", "failed", "done"])
@pytest.mark.parametrize(
    "other", [{"conversation_id": "bob"}, {"conversation_id": None}, {"messages": []}], ids=str
)
def test_a_repeat_must_match_in_conversation_and_history(db, add_persona, state, other):
    add_persona()
    reply_service.accept([request(OFF, **FIRST).reply])
    answer(OFF, **FIRST) if state == "done" else change(Reply, state=state)
    before = rows(Reply)
    assert isinstance(answer(OFF, **FIRST | other), errors.IdConflict)
    with pytest.raises(errors.IdConflict, match="conversation in the id"):
        reply_service.accept([request(OFF, **FIRST | other).reply])
    assert rows(Reply) == before
    assert answer(OFF, **FIRST).outcome == "warned"

    fake = FakeClient()
    assert fake.check("moss", OFF, **FIRST) == fake.check("moss", OFF, **FIRST)
    with pytest.raises(errors.IdConflict):
        fake.check("moss", OFF, **FIRST | other)


def test_a_repeat_gets_its_own_metadata_back(add_persona):
    add_persona()
    fake = FakeClient()
    for metadata in ({"user": "ann"}, {"user": "bob"}, {}):
        assert answer(OFF, id="1", metadata=metadata).metadata == metadata
        assert fake.check("moss", OFF, "1", metadata=metadata).metadata == metadata


def test_every_conversation_that_clashes_unheard_is_kept(add_persona):
    add_persona()
    reply_service.adopt([request(OFF, id="1", conversation_id=name).reply for name in "abc"])
    assert sorted(row.conversation_id for row in rows(Reply)) == ["a", "b", "c"]


def test_a_failure_keeps_no_text_if_none_is_to_be_stored_and_can_be_sent_again(
    db, add_persona, configure
):
    configure(VOICEDRIFT_STORE_TEXT="false")
    assert isinstance(answer(OFF, **FIRST), errors.UnknownPersona)
    [row] = rows(Reply)
    assert not any(text in str(row.model_dump()) for text in (OFF[:15], "I'm Ann"))
    add_persona()
    assert reply_service.reopen_failures() == 0
    reply_service.accept([request(OFF, **FIRST).reply])
    assert retried("1").outcome == "warned"


@pytest.mark.parametrize("embedder", ["local", "voyage"])
def test_an_unreadable_fingerprint_fails_no_other_persona(configure, voyage, embedder):
    configure(VOICEDRIFT_EMBEDDER=embedder)
    for name in ("moss", "fern"):
        build_from_examples(name)
    change(StoredFingerprint, StoredFingerprint.persona == "fern", data=b"damaged")
    broken, sound = scoring.score([request(OFF, "fern"), request(OFF)])
    assert isinstance(broken.answer, errors.InvalidInput)
    assert sound.answer.outcome == "warned"


@pytest.mark.parametrize(
    "reply", [f"Aye.\n```\n{OFF}", f"A <think> tag. {OFF}", json.dumps({"reply": OFF})]
)
def test_drift_is_blocked_wherever_the_user_would_read_it(add_persona, reply):
    add_persona(action="block")
    assert answer(reply).outcome == "blocked"
