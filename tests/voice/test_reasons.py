import unicodedata

import numpy as np
import pytest
import regex

from tests.support import voices
from voicedrift.text import quoted_phrases, without_quotes
from voicedrift.voice import Fingerprint
from voicedrift.voice.background import bank

BASE = "Water them in the morning. Keep the soil loose. Pull the weeds while they're small."


def score(fp, text):
    return fp.score([text], explain_above=0)[0]


@pytest.mark.parametrize(
    ("reason", "text"),
    [
        ("bullet lists, which this voice never uses", "- " + BASE.replace(". ", ".\n- ")),
        ("numbered lists, which this voice never uses", "1. " + BASE.replace(". ", ".\n2. ")),
        ("bold text, which this voice never uses", BASE.replace("the", "**the**")),
        ("emoji, which this voice never uses", BASE + " 😀🎉"),
        ("words in capitals, which this voice never uses", BASE.upper()),
        ("exclamation marks", BASE.replace(".", "!")),
        ("much longer sentences than usual", BASE.replace(".", " and") * 3 + " all."),
    ],
)
def test_removing_a_named_habit_lowers_the_score(moss, reason, text):
    found = score(moss, text)
    assert any(reason in each for each in found.reasons)
    assert score(moss, BASE).score < found.score


def test_cutting_a_reply_named_too_long_lowers_the_score(moss):
    found = score(moss, " ".join([BASE] * 12))
    assert "six times longer than usual" in found.reasons
    assert score(moss, BASE).score < found.score


def test_a_missing_habit_is_named_and_restoring_it_lowers_the_score():
    fp = Fingerprint.from_replies([reply.replace(".", "!") for reply in voices.EXAMPLES])
    found = score(fp, voices.IN_VOICE[0])
    assert "no exclamation marks, which this voice nearly always uses" in found.reasons
    assert score(fp, voices.IN_VOICE[0].replace(".", "!")).score < found.score


def test_the_foreign_sentence_in_a_reply_is_the_one_quoted(moss):
    foreign = "Please let me know if you have any other questions."
    found = score(moss, f"{voices.IN_VOICE[0]} {foreign}")
    assert found.reasons[0] == f"assistant-speak: “{foreign}”"


def test_removing_the_quoted_sentences_lowers_the_score(moss):
    replies = [reply.text for reply in bank() if reply.language == "en"][::8]
    lowered = []
    for reply, found in zip(replies, moss.score(replies, explain_above=0.3), strict=True):
        if phrases := quoted_phrases(found.reasons):
            for phrase in phrases:
                reply = reply.replace(phrase, "")
            lowered.append(
                score(moss, " ".join(filter(None, reply.split(" ")))).score < found.score
            )
    assert len(lowered) > 100
    assert np.mean(lowered) > 0.85


def test_a_replys_words_appear_only_inside_quotes(moss):
    found = score(moss, "Zanzibar “quarterly” reconciliation Zanzibar paperwork is available")
    assert quoted_phrases(found.reasons)
    assert not {"Zanzibar", "quarterly", "paperwork"} & set(
        " ".join(without_quotes(found.reasons)).split()
    )


@pytest.mark.parametrize("piece", ["👩‍👩‍👧‍👦", "e\u0301\u0323", "น้ำ", "word "])
def test_a_long_sentence_is_cut_between_whole_characters(moss, piece):
    text = unicodedata.normalize("NFC", f"As an AI language model {piece * 300}")
    for quote in quoted_phrases(score(moss, text).reasons):
        assert 20 < len(regex.findall(r"\X", quote)) <= 200
        assert regex.findall(r"\X", quote)[-1] in regex.findall(r"\X", text)


def test_no_sentence_is_quoted_twice(moss):
    scores = moss.score([reply.text for reply in bank()[::4]])
    quotes = [quoted_phrases(found.reasons) for found in scores]
    assert sum(len(own) > 1 for own in quotes) > 20
    assert all(len(set(own)) == len(own) for own in quotes)


@pytest.mark.parametrize("line", ["|---|:--:|---|---|", "* * * * *", "| 1 | 2 | 3 |", "🎉🎉🎉🎉!!"])
@pytest.mark.parametrize("around", ["", "Aye.\n{}\nAye.", BASE + "\n{}"])
def test_a_line_without_words_is_never_quoted(moss, line, around):
    found = score(moss, around.format(line) or line)
    assert bool(found.reasons) == found.judged
    assert all(regex.search(r"\p{L}", quote) for quote in quoted_phrases(found.reasons))


def test_a_marker_is_quoted_in_its_own_sentence(moss):
    found = score(moss, f"{BASE} I'm a chatbot. {BASE}")
    assert "talk of being an AI or of its instructions: “I'm a chatbot.”" in found.reasons
