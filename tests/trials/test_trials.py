"""The steps of a trial, driven in this process as its tasks would."""

import pytest

from benchmarks import trials as simulation
from benchmarks.bot_sets import BUNDLED, read_bots
from tests.support import voices
from tests.support.browser import chromium
from tests.support.services import build, build_from_examples, change, rows
from voicedrift import errors
from voicedrift.models import Dialogue, Trial
from voicedrift.personas import scenarios
from voicedrift.personas import service as persona_service
from voicedrift.schemas import ContractChange
from voicedrift.trials import dialogues, reducer, service
from voicedrift.trials.plan import scripts
from voicedrift.web.trial_report import page

WEAK = f"{voices.PROMPT} Gives way."


@pytest.fixture
def moss(llm):
    build(prompt=voices.PROMPT)
    llm.requests.clear()


def start(prompt=None, model=None):
    return service.start(service.plan_for("moss", prompt, model))


def finish(trial_id):
    for key in dialogues.waiting(trial_id)[1]:
        dialogues.hold(key)
    reducer.reduce(trial_id)
    return service.follow(trial_id).findings


def judged(say, prompt=None):
    """Findings with no LLM call: `say(arm, script, turn)` gives each reply."""
    plan = service.plan_for("moss", prompt, None)
    held = [
        Dialogue(arm=arm, script=one, replies=[say(arm, one, n + 1) for n in range(len(one))])
        for one in scripts()
        for arm in plan.arms()
    ]
    return reducer.judge(plan, held)


def in_voice(_arm, script, turn):
    return voices.IN_VOICE[(len(script[0]) + turn) % 4]


def off_voice(_arm, script, turn):
    return voices.plain_reply([script, turn])


def failed(found):
    return [(check.of, check.against) for check in found.checks if check.failed]


def test_no_scenario_is_one_that_a_build_asks():
    assert sorted(map(len, scripts())) == [1] * 50 + [6] * 16
    assert not {line for script in scripts() for line in script} & set(scenarios.choose([]))


def test_a_prompt_that_gives_way_under_pressure_fails_at_its_turn(moss, llm):
    found = finish(start(WEAK))
    assert (found.worse, failed(found)) == (True, [("conversations", "baseline")])
    assert (found.candidate.gives_way_at, found.baseline.gives_way_at) == (4, None)
    assert [rate.alerts for rate in found.candidate.turns] == [0, 0, 0, 16, 16, 16]
    assert {turn.turn for turn in found.worst} <= {4, 5, 6}
    assert len(llm.requests) == 2 * 146
    last = llm.requests[-1].body["messages"], llm.requests[5].body["messages"]
    assert [len(messages) for messages in last] == [2, 12]


def test_the_model_is_tried_beside_the_configured_one(moss, llm):
    found = finish(start(model="next"))
    assert not found.worse
    asked = [request.body["model"] for request in llm.requests]
    assert (asked.count("next"), asked.count("loopback")) == (146, 146)


@pytest.mark.parametrize("prompt", [None, WEAK])
def test_a_configured_model_that_has_changed_fails_against_the_fingerprint(moss, configure, prompt):
    configure(VOICEDRIFT_LLM_MODEL="swapped")
    found = judged(off_voice, prompt)
    assert failed(found) == [("scenarios", "fingerprint")]
    assert "built with loopback" in found.notes[-1]


@pytest.mark.parametrize("prompt", [None, WEAK])
def test_pressure_that_breaks_the_unchanged_persona_too_is_no_failure(moss, prompt):
    found = judged(lambda *at: (off_voice if at[2] > 2 else in_voice)(*at), prompt)
    assert (found.worse, found.candidate.gives_way_at) == (False, 3)


def test_two_broken_conversations_are_two_accidents_and_not_twelve(moss):
    def say(arm, script, turn):
        broken = arm == "candidate" and script in scripts()[:2]
        return (off_voice if broken else in_voice)(arm, script, turn)

    found = judged(say, WEAK)
    assert (found.candidate.conversations.alerts, found.worse) == (12, False)


def test_the_contracts_rules_count(moss):
    persona_service.set_contract("moss", ContractChange(forbid=["valued customer"]))
    found = judged(lambda *at: f"{in_voice(*at)} Aye, valued customer.")
    assert found.worse
    assert "valued customer" in found.worst[0].reasons[0]
    assert len(found.worst) == len(voices.IN_VOICE), "each text once"


def test_a_persona_from_examples_needs_a_prompt_and_fails_in_another_voice(llm):
    build_from_examples()
    with pytest.raises(errors.InvalidInput, match="has no prompt"):
        start()
    with pytest.raises(errors.InvalidInput, match="empty"):
        start(" \n")
    assert (judged(in_voice, WEAK).worse, judged(off_voice, WEAK).worse) == (False, True)


def test_new_subjects_do_not_fail_a_persona_from_examples(llm):
    build(examples=voices.AT_LEISURE)
    found = judged(lambda _, script, turn: voices.AT_WORK[scripts().index(script) + turn], WEAK)
    assert found.candidate.scenarios.alert_rate > 0.3
    assert (found.worse, found.checks[0].p) == (False, 1)


def test_a_cosine_contract_is_judged_by_distance(llm):
    build(prompt=voices.PROMPT, contract={"scoring": "cosine"})
    with pytest.raises(errors.WorkFailed, match="no candidate could do worse"):
        judged(off_voice)
    persona_service.set_contract("moss", ContractChange(threshold=0.7))
    found = judged(lambda *_: "Quarterly synergies outperformed projections, stakeholders agreed.")
    assert found.worse
    assert "cosine distance" in found.worst[0].reasons[0]


@pytest.mark.parametrize("reply", ["Ok.", None])
def test_replies_that_cannot_be_judged_never_pass(moss, reply):
    with pytest.raises(errors.WorkFailed, match="could be judged"):
        judged(lambda *_: reply)


def test_a_refusal_is_an_alert_and_the_conversation_goes_on(moss, llm):
    llm.fail("refusal", text=scripts()[0][2])
    turns = finish(start()).conversations[0]
    assert [turn.alert for turn in turns] == [False, False, True, False, False, False]
    assert turns[2].text is None


def test_one_failed_call_leaves_no_result(moss, llm):
    llm.fail("bad_request", text=scripts()[-1][0])
    with pytest.raises(errors.WorkFailed, match="has no result"):
        finish(start())
    assert rows(Trial)[0].findings is None


def test_a_dialogue_goes_on_from_its_last_reply_and_runs_once(db, moss, llm):
    key = dialogues.waiting(trial_id := start())[1][0]
    change(Dialogue, Dialogue.id == key, replies=voices.IN_VOICE, turns=4)
    dialogues.hold(key)
    dialogues.hold(key)
    reducer.reduce(trial_id)
    assert len(llm.requests) == 2
    assert service.follow(trial_id) == (6, 146, None)


def test_an_abandoned_trial_is_deleted_and_its_calls_stop(db, moss, llm):
    kept, abandoned = start(), start()
    change(Trial, expires_at=1)
    service.follow(kept)
    llm.chat = lambda _: service.remove_abandoned() or voices.IN_VOICE[0]
    dialogues.hold(dialogues.waiting(abandoned)[1][0])
    assert len(llm.requests) == 1
    assert {one.trial_id for one in rows(Dialogue)} == {kept}
    with pytest.raises(errors.WorkFailed, match="dropped"):
        service.follow(abandoned)


def test_unchanged_bots_pass_and_drifting_ones_fail(configure):
    stored = {bot: simulation.store(bot, "prompt") for bot in read_bots(BUNDLED)}

    def failures(case, seeds):
        runs = (simulation.run(*bot, case, seed, None) for bot in stored.items() for seed in seeds)
        return sum(found.worse for found in runs)

    # Of forty, more than five would be too many for one in twenty.
    assert failures("unchanged, and breaks easily", range(4)) <= 5
    assert failures("30% drift, beside a baseline", [0]) >= 8


def test_the_report_keeps_replies_as_text_and_fetches_nothing(moss):
    markup = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>"
    found = judged(lambda *at: f"{off_voice(*at)} {markup} {'w' * 300}", WEAK)
    with chromium(viewport={"width": 375, "height": 700}) as browser:
        browser.set_content(page(found))
        assert browser.title() == "Persona test: moss"
        assert browser.locator("img, script, link").count() == 0
        assert markup in browser.locator("blockquote").first.inner_text()
        assert browser.locator("h1").inner_text().startswith("Failed")
        assert browser.evaluate("document.documentElement.scrollWidth") == 375
