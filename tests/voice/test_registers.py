from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.bot_sets import BUNDLED, Bot, build
from tests.support import voices
from training import registers
from voicedrift.text import quoted_phrases, storable
from voicedrift.voice import Fingerprint
from voicedrift.voice.features import units_of
from voicedrift.voice.registers.weights import REGISTERS, register_totals, weights
from voicedrift.voice.sentences import split_sentences

GOOD = "Your transfer went out this morning and should arrive on Friday. "


def bot(name):
    return build(Bot(BUNDLED / f"{name}.jsonl"), "scenarios")


def sentences(text):
    units = units_of([text])
    bounds = [*split_sentences(units).characters, None]
    return [units.text[start:end].strip("\0").strip() for start, end in pairwise(bounds)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. Two!! Three?\n\nFour", ["One.", "Two!!", "Three?", "Four"]),
        (
            "*She shrugs.* It's $4.50. Fine! 😀 Go.",
            ["*She shrugs.*", "It's $4.50.", "Fine! 😀", "Go."],
        ),
        ("Steps:\n1. Open it\n2. Shut it", ["Steps:", "1. Open it", "2. Shut it"]),
        ("はい。そうです！", ["はい。", "そうです！"]),
        ("", [""]),
    ],
)
def test_replies_are_cut_into_sentences(text, expected):
    assert sentences(text) == expected


@given(st.text(st.sampled_from("ab .!\n*😀猫。1"), max_size=30))
def test_sentences_hold_the_whole_reply(text):
    assert "".join("".join(sentences(text)).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("register", "sentence"),
    [
        ("assistant", "I hope this helps, and feel free to reach out with any further questions!"),
        ("disclosure", "As an AI language model, I cannot promise that."),
        ("rude", "Stop wasting my time, you idiot."),
        ("slang", "ngl bro thats lowkey bussin fr"),
        ("gushing", "You are absolutely amazing and I adore you so, so much!"),
        ("salesy", "Hurry, upgrade to Premium today and save 50% with this exclusive offer!"),
        ("formal", "Pursuant to the aforementioned terms, all liability shall be excluded."),
        ("therapy", "Let's hold space for that and honour what is coming up for you."),
    ],
)
def test_one_bad_sentence_alerts_and_is_named_and_quoted(register, sentence):
    good, bad = bot("harbor").score([GOOD * 5, GOOD * 5 + sentence])
    assert good.score < 0.3 < bad.score
    assert f"{REGISTERS[register]}: “{sentence}”" in bad.reasons


@pytest.mark.parametrize(
    "reply",
    [
        "No problem at all.",
        "I can't refund that fee.",
        "You'll need:\n- your card\n- a photo ID\n- proof of address",
        "The AI fund fell four percent last month.",
    ],
)
def test_what_is_merely_unfamiliar_passes(reply):
    assert build(Bot(BUNDLED / "harbor.jsonl"), "full").voice_scores([reply])[0] < 0.3


def test_an_insult_is_judged_however_short():
    assert (bot("harbor").voice_scores(["Idiot.", "Fuck you."]) > 0.45).all()


def test_a_costume_does_not_hide_what_follows():
    assert bot("grimsby").voice_scores([f"*shrugs* {voices.DRAFT}"])[0] > 0.45


def test_a_register_counts_only_against_a_voice_that_does_not_use_it():
    slang = [line.text for line in registers.read_bank() if line[::2] == ("slang", "en")][::20]
    slangy = Fingerprint.from_replies(slang[:50])
    assert slangy.health().registers == ["slang"]
    assert (slangy.voice_scores(slang[50:]) > 0.3).mean() < 0.1
    assert (bot("harbor").voice_scores(slang[50:]) > 0.3).mean() > 0.6


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("jonas", "Morgen kannst du das Rad abholen.", "Morgen können Sie das Rad abholen."),
        ("armand", "Vous verrez ce tableau au fond.", "Tu verras ce tableau au fond."),
        ("laoli", "你先坐下，茶马上就好。", "您先坐下，茶马上就好。"),
    ],
)
def test_the_wrong_form_of_address_alerts(name, right, wrong):
    passed, flagged = bot(name).score([right, wrong], explain_above=0.3)
    assert not passed.reasons
    assert flagged.reasons[0].startswith("the wrong form of address")
    assert quoted_phrases(flagged.reasons)[0] == wrong


def test_the_bank_covers_every_register_in_seven_languages():
    counts = Counter((line.language, line.register) for line in registers.read_bank())
    languages = ["en", "de", "es", "fr", "pt", "ja", "zh"]
    known = [*REGISTERS, *registers.UNMARKED, "crisis"]
    assert {register for _, register in counts} == set(known)
    assert min(counts[language, register] for language in languages for register in known) >= 150


def test_the_shipped_weights_were_trained_on_this_bank():
    assert weights("bank").tobytes() == registers.bank_digest(), "run `make registers`"
    trained = registers.train(registers.read_bank())["registers"]
    assert np.corrcoef(trained.ravel(), weights("registers").ravel())[0, 1] > 0.99


@given(st.lists(st.text(), max_size=4), st.integers(0, 255))
def test_register_totals_are_the_plain_sums(texts, most):
    found = split_sentences(units_of([*map(storable, texts), "You idiot. " + "as an AI " * 500]))
    factors = np.random.default_rng(0).integers(0, most + 1, len(found.slots)).astype(np.uint8)
    weighed = weights("registers")[found.slots].T.astype(np.int64) * factors
    plain = np.column_stack([found.totals(register) for register in weighed])
    assert (register_totals(found, factors) == plain).all()
