import dataclasses
import re
import unicodedata
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import voices
from voicedrift import limits
from voicedrift.errors import InvalidInput
from voicedrift.text import quoted_phrases
from voicedrift.voice import Fingerprint, embed_locally, voice_text
from voicedrift.voice.background import bank
from voicedrift.voice.typography import tidy

PIECES = [*voices.IN_VOICE, *voices.OFF_VOICE, "\n- ", "**", "```", "\0", "\ud800", "İ", "”", "🌱"]
any_reply = st.lists(st.sampled_from(PIECES) | st.text(max_size=30), max_size=5).map("".join)


@pytest.fixture(scope="module")
def remote():
    vectors = np.random.default_rng(0).normal(size=(len(voices.EXAMPLES), 8))
    return Fingerprint.from_replies(voices.EXAMPLES, vectors=vectors, embedder="remote"), vectors


def test_in_voice_replies_pass_and_others_alert(moss):
    assert all(one.judged and one.score < 0.3 for one in moss.score(voices.IN_VOICE))
    assert all(one.score > 0.3 for one in moss.score([voices.plain_reply(n) for n in range(20)]))


@given(st.lists(any_reply, max_size=8))
def test_a_reply_scores_exactly_the_same_alone_or_in_any_batch(moss, replies):
    assert moss.score(replies) == [moss.score([reply])[0] for reply in replies]


def test_a_batch_of_many_chunks_scores_as_its_replies_do_alone(moss):
    replies = [reply.text for reply in bank()[::4]]
    assert moss.score(replies) == [moss.score([reply])[0] for reply in replies]


@given(any_reply)
def test_any_text_gets_a_well_formed_score(moss, reply):
    [one] = moss.score([reply])
    assert (type(one.score), type(one.distance), type(one.judged)) == (float, float, bool)
    assert 0 <= one.score <= 1
    assert -1e-6 <= one.distance <= 2 + 1e-6
    assert one.judged or one.score == 0
    assert bool(one.reasons) == (one.score > 0.2)
    assert len(one.reasons) <= 3
    assert all(q in reply or q in tidy(voice_text(reply)) for q in quoted_phrases(one.reasons))


@pytest.mark.parametrize(
    "reply",
    ["", " \n", "Okay!", "Got it!", "👍👍👍", "12 + 30 = 42", "好的", "```\nx = y + z\n```"],
)
def test_too_little_text_is_not_judged(moss, reply):
    [one] = moss.score([reply], explain_above=-1)
    assert (one.judged, one.score, one.reasons) == (False, 0.0, [])


@pytest.mark.parametrize(
    "reply",
    [
        "当然可以，请告诉我您的订单号。",
        "ฉันยินดีช่วยเหลือคุณเสมอ",
        "मैं आपकी मदद कर सकता हूँ",
        "يسعدني أن أساعدك اليوم",
    ],
)
def test_other_scripts_are_judged(moss, reply):
    assert moss.score([reply])[0].score > 0.3


def test_the_longest_reply_is_scored(moss):
    reply = (voices.plain_reply(0) * 1000)[: limits.REPLY_CHARS]
    assert moss.score([reply])[0].score > 0.45


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: f"<think>Stay in character.</think>{text}\n```\nlet x = 1\n```",
        lambda text: f"  {text}\n\n",
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("'", "’"),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace(" ", "\u00a0"),
        lambda text: "\ufeff" + text.replace("garden", "gar\u00adden"),
        lambda text: text.replace('"M', "“M").replace('."', ".”"),
    ],
)
def test_what_is_not_voice_does_not_move_the_score(moss, dress):
    reply = "Aye, sprout, it's a café of a garden.\n" + '"Mind the beans."'
    dressed, plain = moss.score([dress(reply), reply])
    assert (dressed.score, dressed.distance) == (plain.score, plain.distance)


def test_reasons_quote_a_reply_as_it_was_saved(moss):
    def dress(text):
        return unicodedata.normalize("NFD", text).replace(" ", "\u00a0").replace("'", "’")

    reply = "We're délighted to assist with your résumé."
    plain, dressed = (quoted_phrases(one.reasons) for one in moss.score([reply, dress(reply)]))
    assert plain != dressed == [dress(phrase) for phrase in plain]


def test_a_voice_does_not_hang_on_its_catchphrase():
    fp = Fingerprint.from_replies(voices.EXAMPLES[:35])
    without = [re.sub(", sprout|Sprout, ", "", reply) for reply in voices.EXAMPLES[35:]]
    assert (fp.voice_scores(without) > 0.3).mean() < 0.25
    assert (
        fp.voice_scores([f"{reply} Take care, sprout." for reply in voices.OFF_VOICE]) > 0.3
    ).all()


def test_distance_is_one_less_the_cosine_with_the_mean_vector(moss):
    mean = embed_locally([voice_text(reply) for reply in voices.EXAMPLES]).mean(axis=0)
    [vector] = embed_locally(["Mind the beans."])
    cosine = vector @ mean / np.linalg.norm(vector) / np.linalg.norm(mean)
    scores = moss.score(["Mind the beans.\n```\ncode\n```", "```\ncode\n```"])
    assert [one.distance for one in scores] == pytest.approx([1 - cosine, 1.0], abs=1e-6)


def test_a_remote_embedder_changes_the_distance_and_not_the_score(moss, remote):
    fp, vectors = remote
    mean, texts = vectors.mean(axis=0), voices.OFF_VOICE[:2]
    scores = fp.score(texts, vectors=[3 * mean, -mean])
    assert [one.distance for one in scores] == pytest.approx([0, 2], abs=1e-6)
    assert [one.score for one in scores] == [one.score for one in moss.score(texts)]
    assert fp.score(texts, distances=fp.distances([3 * mean, -mean])) == scores
    assert (fp.embedder, fp.dimension) == ("remote", 8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "pass its vectors"),
        ({"vectors": np.ones((1, 9))}, "8 dimensions"),
        ({"vectors": np.ones((2, 8))}, "2 vectors"),
        ({"vectors": np.full((1, 8), np.nan)}, "finite"),
        ({"distances": []}, "0 vectors or distances"),
        ({"distances": [0.1], "explain_above": [0.1, 0.2]}, "explain_above"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(remote, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        remote[0].score(["Mind the beans."], **arguments)


@pytest.mark.parametrize("texts", ["Mind the beans.", [None]])
def test_anything_but_a_list_of_strings_is_refused(moss, texts):
    with pytest.raises(InvalidInput, match="strings"):
        moss.score(texts)


def test_each_text_can_have_its_own_floor_for_reasons(moss):
    texts = [voices.DRAFT, voices.DRAFT, voices.IN_VOICE[0]]
    scores = moss.score(texts, explain_above=[0.3, 1.0, 0.0])
    assert [bool(one.reasons) for one in scores] == [True, False, True]


def test_threads_can_share_a_fingerprint(moss):
    texts = voices.IN_VOICE + voices.OFF_VOICE
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(moss.score, [texts] * 20)) == [moss.score(texts)] * 20


def test_a_fingerprint_cannot_be_changed(moss):
    moss.traits.clear()
    moss.health().traits.clear()
    assert moss.traits
    with pytest.raises(dataclasses.FrozenInstanceError):
        moss.embedder = "other"
