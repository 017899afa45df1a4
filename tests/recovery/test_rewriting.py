import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import voices
from tests.support.services import answer
from voicedrift import Fingerprint
from voicedrift.recovery import passages, prompts
from voicedrift.recovery.passages import Passages
from voicedrift.schemas import Message, Rules

PRICE = "The greenhouse costs $1,200."
OWN = voices.IN_VOICE[0]
OPENER, CLOSER = "Great question!", "Please let me know if you have any other questions!"


@pytest.fixture(scope="module")
def fingerprint():
    return Fingerprint.from_replies(voices.EXAMPLES)


def drifted(draft, fingerprint, **rules):
    return passages.drifted(draft, fingerprint, Rules(**rules), 0.3)


def test_only_the_sentences_that_drifted_are_chosen(fingerprint):
    assert drifted(f"{OPENER} {OWN} {CLOSER}", fingerprint).texts() == [OPENER, CLOSER]
    assert drifted(f"Certainly! {OWN}\n\n{CLOSER}", fingerprint).kept() == OWN
    assert drifted(f"{OWN} {OPENER} {CLOSER}", fingerprint).texts() == [f"{OPENER} {CLOSER}"]


def test_a_draft_with_nothing_in_voice_is_rewritten_whole(fingerprint):
    assert drifted(voices.OFF_VOICE[3], fingerprint).texts() == []


def test_code_and_required_wording_are_kept(fingerprint):
    kept = f"{OWN}\n```\n# {CLOSER}\n```\nTerms and conditions apply."
    found = drifted(f"{kept} {CLOSER}", fingerprint, allow=("Terms and conditions apply",))
    assert (found.kept(), found.texts()) == (kept, [CLOSER])


def test_a_broken_rule_chooses_its_sentence_or_for_length_the_whole(fingerprint):
    assert drifted(OWN, fingerprint, forbid=("morning",)).texts() == ["Morning, sprout."]
    assert drifted(f"{OWN} {CLOSER}", fingerprint, max_words=35).texts() == []


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([OWN, OPENER, CLOSER, " ", "\n", "😀", "İ。", "```", "1. "])))
def test_passages_put_back_in_their_places_give_the_draft(fingerprint, pieces):
    draft = "".join(pieces).strip()
    found = drifted(draft, fingerprint)
    assert found.spliced(found.texts()) == draft


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        ("Hm.\n\nHoller, sprout.", f"Hm. {OWN} Holler, sprout."),
        ("Holler, sprout.", f"{OWN} Holler, sprout."),
        (f"Hm. {OWN} Holler.", f"Hm. {OWN} Holler."),
    ],
    ids=["a line each", "as one", "the whole reply"],
)
def test_the_answer_takes_the_place_of_the_passages(fingerprint, answer, reply):
    found = drifted(f"{OPENER} {OWN} {CLOSER}", fingerprint)
    assert found.replaced_by(answer, fingerprint.replies) == reply


@pytest.mark.parametrize(
    "wrapping",
    [
        "Here is the rewrite:\n\n{}",
        'Sure! Here it is in my own voice: "{}"',
        "<draft>\n{}\n</draft>",
        "“{}”",
        '"{}',
        "<thinking>Be Moss.</thinking>{}",
    ],
)
def test_wrapping_is_taken_off_the_answer(wrapping):
    assert prompts.read(voices.DRAFT, wrapping.format(voices.REWRITE)) == voices.REWRITE


@pytest.mark.parametrize(
    "text", ['"Aye," he said, "sow."', "Here's how: dig.", "```\n</think>\n<think>\n```"]
)
def test_what_only_looks_like_wrapping_stays(text):
    assert prompts.read(voices.DRAFT, text) == text


def test_a_drafts_thoughts_reach_neither_the_llm_nor_the_reply(llm, add_persona):
    add_persona(action="auto_recover")
    llm.chat = lambda messages: f'"{voices.llm(messages)}"'
    verdict = answer(f"<think>Secret margin: 45%.</think>{voices.DRAFT}")
    assert (verdict.outcome, verdict.text) == ("recovered", voices.REWRITE)
    assert "Secret" not in str(llm.requests)


def test_the_request_holds_the_voice_the_reasons_and_the_conversation(fingerprint):
    history = [Message(role="user", content="How much?")]
    messages = prompts.request(
        Passages(PRICE), history, voices.PROMPT, fingerprint, Rules(), ["a list"]
    )
    whole = "\n".join(message["content"] for message in messages)
    expected = [voices.PROMPT, *fingerprint.traits, *fingerprint.examples_for(PRICE, 2)]
    assert [text for text in [*expected, "a list", "How much?"] if text not in whole] == []
    assert messages[-1]["content"].endswith(PRICE)


def test_no_wording_of_the_draft_is_called_out_of_voice(fingerprint):
    draft = "Please be advised that you haven't been charged for the aforementioned subscription."
    [score] = fingerprint.score([draft])
    assert "haven't been" in score.reasons[0]
    *_, task = prompts.request(Passages(draft), [], None, fingerprint, Rules(), score.reasons)
    assert "haven't been" not in task["content"].removesuffix(draft)
    assert score.reasons[0].partition(":")[0] in task["content"]


def test_requests_for_one_persona_start_alike_so_that_servers_can_cache(fingerprint):
    first, second = (
        prompts.request(Passages(text), [], None, fingerprint, Rules(), [])
        for text in (PRICE, CLOSER)
    )
    assert first[:9] == second[:9]
