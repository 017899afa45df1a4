import time

import pytest

from tests.support import voices
from tests.support.services import answer, request, rows
from voicedrift import errors
from voicedrift.models import Event, Reply, Tally
from voicedrift.personas import queries as persona_queries
from voicedrift.personas import service as persona_service
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import scoring
from voicedrift.schemas import ContractChange

DRAFT = voices.DRAFT


@pytest.fixture
def moss(llm, add_persona):
    add_persona(action="auto_recover")


def test_a_rewrite_in_voice_ships_and_both_texts_are_stored(db, moss, llm):
    verdict = answer(DRAFT, id="r")
    assert (verdict.outcome, verdict.text, verdict.alert) == ("recovered", voices.REWRITE, False)
    assert verdict.score < verdict.threshold < verdict.original_score
    assert answer(DRAFT, id="r") == reply_queries.find("r") == verdict
    assert len(llm.requests) == 2
    [row], [event], [tally] = rows(Reply), rows(Event), rows(Tally)
    assert (row.draft, row.rewrite, row.submission) == (DRAFT, voices.REWRITE, None)
    assert (event.type, tally.alerts, tally.recoveries, tally.recovered) == (
        "reply.recovered",
        1,
        1,
        1,
    )


def test_a_reply_in_voice_costs_no_llm_call(moss, llm):
    assert answer(voices.IN_VOICE[0]).original_score is None
    assert llm.requests == []


def test_a_repeat_during_the_recovery_starts_no_second_one(moss, llm):
    first, second = scoring.score([request(DRAFT, id="r")] * 2)
    [third] = scoring.score([request(DRAFT, id="r")])
    assert [each.to_recover for each in (first, second, third)] == [True, False, False]
    assert recovery_service.recover("r").outcome == "recovered"
    assert recovery_service.recover("r") is None
    assert len(llm.requests) == 2


def test_when_both_drift_the_lower_score_ships_as_warned(moss, llm):
    persona_service.set_contract("moss", ContractChange(threshold=0))
    verdict = answer(DRAFT)
    assert (verdict.outcome, verdict.text, verdict.alert) == ("warned", voices.REWRITE, True)
    llm.chat = lambda _: DRAFT
    verdict = answer(voices.REWRITE)
    assert (verdict.outcome, verdict.text) == ("warned", voices.REWRITE)
    assert verdict.score == verdict.original_score
    assert {row.rewrite for row in rows(Reply)} == {DRAFT, voices.REWRITE}


@pytest.mark.parametrize("fault", ["server_error", "refusal", "cut_off", "bad_key"])
def test_when_the_llm_fails_the_draft_ships_with_the_reason(moss, llm, fault):
    llm.fail(fault)
    verdict = answer(DRAFT)
    assert (verdict.outcome, verdict.text) == ("warned", DRAFT)
    assert "LLM" in verdict.recovery
    assert [event.type for event in rows(Event)] == ["reply.drifted"]


def test_a_hanging_llm_gives_way_to_the_draft_within_the_callers_time(moss, llm):
    llm.fail("hang")
    verdict = answer(DRAFT, seconds=0.5)
    assert (verdict.outcome, verdict.text) == ("warned", DRAFT)
    assert "in time" in verdict.recovery


@pytest.mark.parametrize(
    ("draft", "rewrite", "reason"),
    [
        (DRAFT, voices.REWRITE.replace("30", "60"), "lost a number"),
        (f"{DRAFT} See https://example.com/returns.", voices.REWRITE, "lost a link"),
        (voices.OFF_VOICE[3], voices.EXAMPLES[5], "copied an example"),
        (DRAFT, f"I should respond in character. {voices.REWRITE}", "held reasoning"),
    ],
    ids=["number", "link", "copy", "reasoning"],
)
def test_a_rewrite_that_fails_a_check_is_discarded_without_a_second_call(
    moss, llm, draft, rewrite, reason
):
    llm.chat = lambda _: rewrite
    verdict = answer(draft)
    assert (verdict.outcome, verdict.text) == ("warned", draft)
    assert reason in verdict.recovery
    assert not any(voices.is_comparison(each.body["messages"]) for each in llm.requests)


def test_only_the_second_call_holds_both_words_and_it_sees_both_texts(moss, llm):
    answer(DRAFT)
    first, second = (" ".join(m["content"] for m in r.body["messages"]) for r in llm.requests)
    assert "SAME" not in first and "DIFFERENT" not in first
    assert all(text in second for text in ("SAME", "DIFFERENT", DRAFT, voices.REWRITE))


@pytest.mark.parametrize("said", ["SAME", "Same.", "**SAME**", "<think>DIFFERENT?</think>SAME"])
def test_a_rewrite_ships_when_the_llm_answers_same(moss, llm, said):
    llm.chat = voices.rewriting(voices.REWRITE, said)
    assert answer(DRAFT).text == voices.REWRITE


@pytest.mark.parametrize("said", ["DIFFERENT", "NOT THE SAME", "SAME or DIFFERENT", "Yes", ""])
def test_any_other_answer_ships_the_draft_with_its_own_score(moss, llm, said):
    llm.chat = voices.rewriting(voices.REWRITE, said)
    verdict = answer(DRAFT, id="r")
    assert (verdict.outcome, verdict.text) == ("warned", DRAFT)
    assert verdict.score == verdict.original_score
    assert reply_queries.find("r") == verdict


def test_a_rewrite_that_still_drifts_is_compared_too(moss, llm):
    persona_service.set_contract("moss", ContractChange(threshold=0))
    llm.chat = voices.rewriting(voices.REWRITE, "DIFFERENT")
    assert answer(DRAFT).text == DRAFT


def test_a_comparison_that_hangs_gives_way_to_the_draft(moss, llm):
    def rewrite_then_hang(_):
        llm.fail("hang")
        return voices.REWRITE

    answer(DRAFT)  # So that nothing is left to load within the time allowed.
    llm.chat = rewrite_then_hang
    verdict = answer(DRAFT, seconds=2)
    assert (verdict.outcome, verdict.text, len(llm.requests)) == ("warned", DRAFT, 4)
    assert "in time" in verdict.recovery


def test_sentences_in_voice_ship_word_for_word(moss, llm):
    llm.chat = voices.rewriting("Holler if you need aught.")
    verdict = answer(f"{voices.IN_VOICE[0]}\n\nPlease let me know if you have any other questions!")
    assert verdict.text == f"{voices.IN_VOICE[0]}\n\nHoller if you need aught."
    assert verdict.outcome == "recovered"


def test_a_rewrite_that_breaks_a_rule_does_not_ship(moss, llm):
    persona_service.set_contract("moss", ContractChange(forbid=["no hurry"]))
    assert answer(DRAFT).text == DRAFT


def test_a_rewrite_too_short_to_judge_is_no_recovery(moss, llm):
    llm.chat = lambda _: "Okay!"
    assert answer(voices.OFF_VOICE[3]).text == voices.OFF_VOICE[3]


def test_auto_recover_is_refused_without_an_llm(add_persona):
    add_persona()
    with pytest.raises(errors.InvalidInput, match="VOICEDRIFT_LLM_MODEL"):
        persona_service.set_contract("moss", ContractChange(action="auto_recover"))
    assert persona_queries.detail("moss").contract.action == "warn"


def test_the_time_that_scoring_took_comes_off_the_recovery(moss, monkeypatch):
    measure, began = scoring.measurement.measure, []

    def timed(*arguments):
        began.append(time.time())
        return measure(*arguments)

    monkeypatch.setattr(scoring.measurement, "measure", timed)
    scoring.score([request(DRAFT, seconds=4)])
    [row] = rows(Reply)
    assert row.recover_by <= began[0] + 4
