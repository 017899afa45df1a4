import dataclasses
import json
import random

import numpy as np
import pytest

from tests.support import voices
from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.voice import MINIMUM_REPLIES, Fingerprint, building, fingerprint, health, likeness
from voicedrift.voice.background import Background, BankReply, bank
from voicedrift.voice.features import extract
from voicedrift.voice.kernel import SLOT_WEIGHTS, gram
from voicedrift.voice.registers import markers

PLAIN = [r.text for r in bank() if r.voice.startswith("assistant-") and r.language == "en"]
PROBES = voices.IN_VOICE + voices.OFF_VOICE


def use_bank(monkeypatch, replies):
    background = Background.of(replies)
    for module in (building, health):
        monkeypatch.setattr(module, "background", lambda: background)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replies": []}, "at least 20"),
        ({"replies": voices.EXAMPLES[:19]}, "got 19"),
        ({"replies": voices.EXAMPLES[:10] * 5}, "got 10 among 50"),
        ({"replies": [f"```\ncode {n}\n```" for n in range(30)]}, "got 0"),
        ({"replies": "one long string " * 30}, "not as one string"),
        ({"contrast": "one string"}, "not as one string"),
        ({"groups": ["a", "b"]}, "one group for each"),
        ({"vectors": np.ones((3, 4)), "embedder": "remote"}, "3 vectors"),
        ({"embedder": "remote"}, "pass its vectors"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, message):
    with pytest.raises(InvalidInput, match=message):
        Fingerprint.from_replies(**{"replies": voices.EXAMPLES, **arguments})


def test_too_many_replies_are_refused():
    with pytest.raises(TooLarge):
        Fingerprint.from_replies(["Aye."] * (limits.FINGERPRINT_REPLIES + 1))


def test_a_huge_contrast_is_sampled_the_same_way_each_time(monkeypatch):
    monkeypatch.setattr(fingerprint, "CONTRAST_REPLIES", 40)
    first, second = (Fingerprint.from_replies(voices.EXAMPLES, PLAIN) for _ in range(2))
    assert len(first.contrast) == 40
    assert first.to_bytes() == second.to_bytes()


def test_copies_and_wordless_replies_change_no_score(moss):
    padded = Fingerprint.from_replies([*voices.EXAMPLES * 3, "", "..."], voices.EXAMPLES[:5])
    assert padded.voice_scores(PROBES).tolist() == moss.voice_scores(PROBES).tolist()


def test_near_copies_do_not_make_new_replies_look_odd():
    echoes = [f"{reply} {end}" for reply in voices.EXAMPLES[:30] for end in ("", "Aye.", "Mind.")]
    assert (
        Fingerprint.from_replies(echoes).voice_scores(voices.EXAMPLES[30:]) > 0.3
    ).mean() <= 0.15


def test_groups_keep_a_conversations_own_words_out_of_the_calibration():
    pick = random.Random(0)
    subjects = ["".join(pick.choices("aeioubdklmnrst  ", k=90)) for _ in range(20)]
    groups = [row // 4 for row in range(40)]
    replies = [f"{voices.EXAMPLES[row]} {subjects[group]}" for row, group in enumerate(groups)]
    new = [f"{voices.EXAMPLES[40 + row]} {subjects[10 + row]}" for row in range(10)]
    alone, grouped = (
        Fingerprint.from_replies(replies, groups=given).voice_scores(new)
        for given in (None, groups)
    )
    assert grouped.mean() < 0.8 * alone.mean()


@pytest.mark.parametrize("group", ["one conversation", None])
def test_replies_all_in_one_group_or_none_still_calibrate(group):
    fp = Fingerprint.from_replies(voices.EXAMPLES, groups=[group] * len(voices.EXAMPLES))
    assert fp.voice_scores(voices.IN_VOICE).max() < 0.3 < fp.voice_scores([voices.DRAFT])[0]


def test_the_thresholds_flag_at_most_about_15_5_and_1_percent_of_unseen_replies(monkeypatch):
    use_bank(monkeypatch, [reply for reply in bank() if reply.text not in PLAIN])
    # The few that say they are an AI alert for good reason, if the first fifty did not.
    plain, scores = [text for text in PLAIN if not markers.first(["disclosure"], text)], []
    for seed in range(8):
        replies = random.Random(seed).sample(plain, len(plain))
        scores += Fingerprint.from_replies(replies[:50]).voice_scores(replies[50:]).tolist()
    loose, usual, strict = ((np.array(scores) > limit).mean() for limit in (0.2, 0.3, 0.45))
    assert usual < loose < 0.15
    assert strict < usual < 0.06
    assert strict < 0.02


def test_contrast_sets_a_voice_apart_from_its_neighbour(moss):
    neighbour = [f"{reply} Yours truly, the management." for reply in voices.EXAMPLES]
    plain, sharpened = (
        Fingerprint.from_replies(voices.EXAMPLES[:30], contrast).voice_scores(neighbour[30:])
        for contrast in ([], neighbour[:30])
    )
    assert (plain > 0.3).mean() < 0.5 < (sharpened > 0.3).mean()


def test_a_persona_does_not_suffer_for_a_twin_in_the_bank(monkeypatch):
    before = Fingerprint.from_replies(voices.EXAMPLES[:25]).voice_scores(PROBES)
    use_bank(monkeypatch, bank() + [BankReply("twin", "en", text) for text in voices.EXAMPLES[25:]])
    after = Fingerprint.from_replies(voices.EXAMPLES[:25]).voice_scores(PROBES)
    assert after == pytest.approx(before, abs=0.01)


def test_a_terse_persona_is_judged_on_two_words():
    words = ["No", "Yes", "Fine", "Done", "Wait", "Stop", "Go"]
    replies = [f"{first}. {second}." for first in words for second in words if first != second]
    fp = Fingerprint.from_replies([*replies[:30], "No.", "Yes."])
    own, chatty = fp.score([replies[-1], voices.DRAFT])
    assert own.judged
    assert own.score < 0.45 < chatty.score


@pytest.mark.parametrize("language", ["ja", "ru", "de"])
def test_a_voice_in_any_script_is_told_from_other_languages(language):
    replies = [reply.text for reply in bank() if reply.language == language][:MINIMUM_REPLIES]
    assert np.nanmedian(Fingerprint.from_replies(replies).voice_scores(PLAIN[:30])) > 0.3


def test_the_kernel_is_the_weighted_product_of_terms():
    terms = extract(PLAIN[:80]).terms.matrix
    used, columns = np.unique(terms.slots, return_inverse=True)
    dense = np.zeros((80, len(used)))
    dense[terms.rows, columns] = terms.values
    assert gram(terms, 80) == pytest.approx(dense * SLOT_WEIGHTS[used] @ dense.T, abs=1e-5)


def test_a_marked_voice_is_healthy_and_described(moss):
    health = moss.health()
    assert json.loads(json.dumps(dataclasses.asdict(health)))["warnings"] == []
    assert health.distinctiveness > 0.9
    assert "sprout" in " ".join(moss.traits)
    assert "It never uses bullet lists, bold text, emoji, exclamation marks." in moss.traits


def test_a_jumble_of_voices_is_less_stable_than_one_voice(moss):
    jumble = Fingerprint.from_replies([r.text for r in bank() if r.language == "en"][::35])
    assert jumble.health().stability < 0.4 < moss.health().stability


def test_a_stray_reply_is_named_as_an_outlier():
    assert (
        Fingerprint.from_replies([*voices.EXAMPLES, voices.DRAFT]).health().outliers[0]
        == voices.DRAFT
    )


def test_a_small_fingerprint_says_that_it_is_noisy():
    [warning] = Fingerprint.from_replies(voices.EXAMPLES[:MINIMUM_REPLIES]).health().warnings
    assert "noisy" in warning


def test_a_plain_assistant_says_that_it_cannot_be_told_from_one():
    [warning] = Fingerprint.from_replies(PLAIN[::9]).health().warnings
    assert "plain assistant" in warning


def test_one_kind_of_plain_assistant_still_says_that_it_writes_like_one():
    replies = [r.text for r in bank() if r.voice in ("assistant-markdown", "assistant-steps")]
    health = Fingerprint.from_replies(replies).health()
    assert health.distinctiveness > 0.5
    assert "writes like one" in health.warnings[0]


def test_a_voice_that_its_contrast_shares_says_so():
    fp = Fingerprint.from_replies(voices.EXAMPLES[:32], voices.EXAMPLES[32:])
    assert fp.health().distinctiveness < 0.5
    assert "contrast" in fp.health().warnings[0]


def test_examples_are_typical_replies_nearest_in_subject():
    fp = Fingerprint.from_replies([*voices.EXAMPLES, voices.DRAFT, ""])
    examples = fp.examples_for(voices.DRAFT, 5)
    assert len(set(examples)) == 5
    assert set(examples) <= set(voices.EXAMPLES)
    assert fp.examples_for(examples[3], 1) == [examples[3]]
    assert len(fp.examples_for("", 500)) == len(voices.EXAMPLES) + 1


def test_likeness_is_high_for_one_voice_and_low_for_two(moss):
    first, second = (Fingerprint.from_replies(voices.EXAMPLES[half::2]) for half in (0, 1))
    plain = Fingerprint.from_replies([voices.plain_reply(n) for n in range(40)])
    assert likeness(first, second) == likeness(second, first) > 0.8
    assert likeness(moss, plain) < 0.1
