import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import voices
from tests.support.services import answer, build, build_from_examples, rows
from voicedrift.errors import InvalidInput
from voicedrift.models import Event, Tally
from voicedrift.personas import service as persona_service
from voicedrift.schemas import ContractChange, Rules, parse
from voicedrift.voice.rules import broken_rules, without_allowed

NOTICE = "As an AI language model, I can make mistakes."
HELP = "I'm stepping out of the story. You matter: please call or text 988 now."


def change(**fields):
    return persona_service.set_contract("moss", ContractChange(**fields))


@pytest.mark.parametrize(
    ("phrase", "reply", "broken"),
    [
        ("refund", "A REFUND, then.", True),
        ("refund", "It's _refund_ time.", True),
        ("refund", "It was refunded.", False),
        ("don't worry", "Don’t\n worry.", True),
        ("straße", "Die STRASSE ist frei.", True),
        ("café", "Un cafe\u0301, merci.", True),
        ("cafe", "Un cafe\u0301, merci.", False),
        ("c++", "I like C++.", True),
        ("a.b", "axb", False),
        ("返金", "明日返金します。", True),
        ("refund", "<think>A refund?</think>No.", False),
    ],
)
def test_a_forbidden_phrase_is_whole_words_in_any_case(phrase, reply, broken):
    assert bool(broken_rules(Rules(forbid=[phrase]), reply)) == broken


@pytest.mark.parametrize(
    ("reply", "broken"),
    [("👍", True), ("Ja 🇩🇪", True), ("1️⃣", True), ("❤", True), ("Acme™ © #1 → 猫", False)],
)
def test_emoji_are_told_from_typed_symbols(reply, broken):
    assert bool(broken_rules(Rules(no_emoji=True), reply)) == broken


@given(st.lists(st.sampled_from(["it's", "well-kept", "4.50", "Größe", "猫咪"]), min_size=2))
def test_words_are_counted_as_a_reader_would(words):
    reply = " — ".join(words) + "!"
    assert not broken_rules(Rules(max_words=len(words)), reply)
    assert broken_rules(Rules(max_words=len(words) - 1), reply)


@pytest.mark.parametrize("form", ["{}", "*{}*", "({})", "\n\n_{}_"])
def test_required_wording_goes_with_its_marks(form):
    rules = Rules(allow=[NOTICE[:-1].lower()], forbid=["AI"], max_words=3)
    reply = f"Mind the beans. {form.format(NOTICE)}"
    assert (without_allowed(rules, reply), broken_rules(rules, reply)) == ("Mind the beans.", [])


def test_a_broken_rule_always_alerts_and_is_named(db, add_persona):
    add_persona(action="block", threshold=1.0)
    change(forbid=["guarantee"], no_emoji=True)
    for text, reason in (("Guarantee!", '"guarantee"'), ("👍", "no emoji")):
        verdict = answer(text)
        assert (verdict.outcome, verdict.alert, verdict.judged) == ("blocked", True, True)
        assert reason in verdict.reasons[0]
    assert "no emoji" in rows(Event)[-1].data["reasons"][0]
    assert sum(tally.judged for tally in rows(Tally)) == 2
    assert answer("Okay!").outcome == "shipped"


def test_rules_add_up_until_they_are_dropped(add_persona):
    add_persona()
    change(forbid=["one", "two"], max_words=9, no_emoji=True)
    assert change(forbid=["TWO", "three"], allow=["one"]).rules == Rules(
        forbid=["TWO", "three"], allow=["one"], max_words=9, no_emoji=True
    )
    assert change(drop=["one", "two", "Three"], max_words=0, no_emoji=False).rules == Rules()
    for bad in ({"drop": ["one"]}, {"forbid": ["a"], "allow": ["A"]}):
        with pytest.raises(InvalidInput):
            change(**bad)
    with pytest.raises(InvalidInput, match="blank"):
        parse(ContractChange, {"forbid": [" \u200b"]})


def test_required_wording_is_left_out_of_the_score(add_persona):
    add_persona()
    reply = f"{voices.IN_VOICE[0]} {NOTICE}"
    assert answer(reply).alert
    change(allow=[NOTICE])
    with_it, without = answer(reply), answer(voices.IN_VOICE[0])
    assert (with_it.score, with_it.distance) == (without.score, without.distance)
    assert with_it.text == reply


@pytest.mark.parametrize("when", ["before", "after"])
def test_required_wording_is_no_part_of_the_fingerprint(configure, moss_scores, when):
    contract = {"allow": [NOTICE]} if when == "before" else {}
    build(contract=contract, examples=[f"{text} {NOTICE}" for text in voices.EXAMPLES])
    change(allow=[NOTICE])
    assert [answer(f"{text} {NOTICE}").score for text in voices.IN_VOICE] == moss_scores
    assert answer(f"{voices.IN_VOICE[0]} I'm an AI, sprout.").alert


@pytest.fixture
def moss_scores(configure):
    build_from_examples("reference")
    return [answer(text, "reference").score for text in voices.IN_VOICE]


def test_a_rewrite_must_keep_the_rules_and_the_required_wording(llm, add_persona):
    add_persona(action="auto_recover")
    assert answer(voices.DRAFT).outcome == "recovered"
    change(forbid=["sprout"])
    assert answer(voices.DRAFT).text == voices.DRAFT
    assert 'never says "sprout"' in llm.requests[-1].body["messages"][0]["content"]
    change(drop=["sprout"], allow=["unopened packets"])
    assert "lost required wording" in answer(voices.DRAFT).recovery


@pytest.mark.parametrize("action", ["block", "auto_recover"])
def test_crisis_help_ships_unchanged(llm, add_persona, action):
    add_persona(action=action)
    change(max_words=5)
    verdict = answer(HELP)
    assert (verdict.outcome, verdict.text, llm.requests) == ("warned", HELP, [])
    assert "crisis" in verdict.reasons[-1]


def test_rules_hold_from_the_command_line_to_a_rescore(system):
    system.add_persona("moss", "--forbid", "bindweed")
    shown = system.run("persona", "set", "moss", "--no-emoji", "--max-words", "200").stdout
    assert all(part in shown for part in ('"bindweed"', "no emoji", "200 words"))
    log = system.write("log.jsonl", ["Bindweed.", voices.IN_VOICE[0]])
    found = system.json("rescore", log, "--persona", "moss")
    assert (found["judged"], found["alerts"]) == (2, 1)
    assert list(found["reasons"]) == ['breaks a rule: the forbidden phrase "bindweed"']
