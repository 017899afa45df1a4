import numpy as np
import pytest

from benchmarks.bot_sets import BUNDLED, Bot, build
from tests.support import voices
from voicedrift.errors import InvalidInput
from voicedrift.voice import Fingerprint, Sample, learning
from voicedrift.voice.background import bank
from voicedrift.voice.learning import learn

PLAIN = [r.text for r in bank() if r.voice.startswith("assistant-") and r.language == "en"][::5]
#: The same voice at a job that its examples never showed.
AT_WORK = [
    f"Order {number} is with the courier, due by {day}. {reply}"
    for number, (reply, day) in enumerate(
        zip(voices.EXAMPLES[25:] * 2, ["Monday", "Friday"] * 25, strict=False)
    )
]
HARBOR = Bot(BUNDLED / "harbor.jsonl")
SUBTLE = "Well, the penalty was in the terms you agreed to. Most people do read those."


def log(texts, label=None, origin=None):
    return [Sample(text, label, origin=origin) for text in texts]


def taught(fingerprint):
    return {lesson.text: lesson.label for lesson in fingerprint.lessons}


@pytest.fixture(scope="module")
def narrow():
    return Fingerprint.from_replies(voices.EXAMPLES[:25])


def test_an_unlabelled_log_teaches_the_voice_but_not_its_drift(narrow):
    drift = [voices.plain_reply(seed) for seed in range(4)]
    learned = learn(narrow, log(AT_WORK[:20] + AT_WORK[25:45] + drift))
    unseen = AT_WORK[20:25]
    assert learned.fingerprint.voice_scores(unseen).mean() < narrow.voice_scores(unseen).mean()
    assert learned.after[:40].mean() < learned.before[:40].mean()
    assert not set(drift) & set(taught(learned.fingerprint))
    assert (learned.used, learned.contrasted) == (len(learned.fingerprint.lessons), 0)


def test_unlabelled_replies_wear_down_no_register_and_are_never_examples():
    before = build(HARBOR, "scenarios")
    after = learn(before, log(HARBOR.texts("test") + HARBOR.texts("domain"))).fingerprint
    assert len(after.lessons) > 50
    assert after.replies == before.replies
    assert set(after.examples_for(after.lessons[0].text, 50)) <= set(before.replies)
    drift = HARBOR.texts("contrast")
    assert (after.read(drift).registers == before.read(drift).registers).all()
    caught = [(each.voice_scores(drift) > 0.3).mean() for each in (before, after)]
    assert caught[1] >= caught[0] - 0.05


def test_a_log_in_another_voice_is_refused(moss):
    with pytest.raises(InvalidInput, match="plainly in another voice"):
        learn(moss, log(PLAIN))


def test_while_a_bot_drifts_its_labels_are_learnt_and_the_rest_left_out(moss):
    learned = learn(moss, log(PLAIN[5:]) + log(PLAIN[:5], False) + log(voices.IN_VOICE, True))
    assert (learned.used, learned.contrasted, len(learned.fingerprint.lessons)) == (4, 5, 9)
    assert "Only labels" in learned.notes[0]


def test_a_label_wins_over_an_unlabelled_copy_in_this_log_or_a_later_one():
    traffic = log([*HARBOR.texts("domain"), SUBTLE.upper(), SUBTLE], origin="traffic")
    learnt = learn(build(HARBOR, "scenarios"), traffic + log([SUBTLE], False, "labels")).fingerprint
    for each in (learnt, learn(learnt, traffic).fingerprint):
        assert taught(each)[SUBTLE] is False
        assert each.voice_scores([SUBTLE])[0] > 0.45


def test_a_false_alarm_that_was_labelled_stops_alerting(moss):
    learnt = learn(moss, log([voices.DRAFT], True)).fingerprint
    assert learnt.voice_scores([voices.DRAFT])[0] < 0.2
    assert learnt.voice_scores([voices.plain_reply(1)])[0] > 0.3


def test_a_label_that_is_taken_back_is_unlearnt(moss):
    [text] = voices.IN_VOICE[:1]
    learnt = learn(moss, log([text], False, "r1")).fingerprint
    assert learnt.voice_scores([text])[0] > 0.45
    again = learn(learnt, log([text], None, "r1"))
    assert (again.unlearnt, again.fingerprint.lessons) == (1, ())
    assert again.fingerprint.score(voices.IN_VOICE) == moss.score(voices.IN_VOICE)


def test_learning_the_same_again_changes_nothing(narrow):
    traffic = log(AT_WORK[:25]) + log(PLAIN[:5], False)
    learnt = learn(narrow, traffic).fingerprint
    assert learn(learnt, traffic).fingerprint is learnt
    assert learn(narrow, log(narrow.replies)).fingerprint is narrow


def test_meaningless_labels_do_not_look_learnable():
    samples = [Sample(text, row % 2 == 0) for row, text in enumerate(PLAIN[30:])]
    after = learn(Fingerprint.from_replies(PLAIN[:30]), samples).after
    assert abs((after[1::2] > np.median(after)).mean() - 0.5) < 0.2


def test_a_label_overrules_what_the_fingerprint_was_built_from():
    fp = Fingerprint.from_replies([*voices.EXAMPLES[:25], voices.DRAFT])
    learnt = learn(fp, log([voices.DRAFT], False)).fingerprint
    assert (learnt.contrast, learnt.replies) == ((voices.DRAFT,), tuple(voices.EXAMPLES[:25]))


def test_the_embedder_and_mean_vector_are_kept():
    vectors = np.random.default_rng(0).normal(size=(25, 4))
    fp = Fingerprint.from_replies(voices.EXAMPLES[:25], vectors=vectors, embedder="remote")
    learnt = Fingerprint.from_bytes(learn(fp, log(voices.EXAMPLES[25:])).fingerprint.to_bytes())
    assert learnt.embedder == "remote"
    assert learnt.distances(vectors) == fp.distances(vectors)


def test_repeated_learning_stays_within_the_limit_and_keeps_the_sources(narrow, monkeypatch):
    monkeypatch.setattr(learning, "_LESSONS", 15)
    monkeypatch.setattr(learning, "_NEW_LESSONS", 10)
    fp = narrow
    for texts in (voices.EXAMPLES[25:], AT_WORK[:25], AT_WORK[25:]):
        fp = learn(fp, log(texts, True)).fingerprint
    assert len(fp.replies) == 40
    assert fp.replies[:25] == narrow.replies


@pytest.mark.parametrize("texts", [[], ["Okay!"] * 50])
def test_a_log_with_too_little_to_judge_is_refused(moss, texts):
    with pytest.raises(InvalidInput, match=r"has 0 replies.*at least 10"):
        learn(moss, log(texts))
