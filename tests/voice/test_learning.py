import numpy as np
import pytest

from tests.support import voices
from voicedrift import limits
from voicedrift.errors import InvalidInput
from voicedrift.voice import Fingerprint, learning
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


@pytest.fixture(scope="module")
def narrow():
    return Fingerprint.from_replies(voices.EXAMPLES[:25])


def test_an_unlabelled_log_teaches_the_voice_but_not_its_drift(narrow):
    drift = [voices.plain_reply(seed) for seed in range(4)]
    learned = learn(narrow, AT_WORK[:20] + AT_WORK[25:45] + drift, threshold=0.15)
    unseen = AT_WORK[20:25]
    assert learned.fingerprint.voice_scores(unseen).mean() < narrow.voice_scores(unseen).mean()
    assert learned.alert_rate_after < learned.alert_rate_before
    assert not set(drift) & set(learned.fingerprint.replies)
    assert learned.used + learned.dropped == 44
    assert (learned.contrasted, learned.table, learned.recommended) == (0, [], None)


def test_a_log_in_another_voice_is_refused(moss):
    with pytest.raises(InvalidInput, match="plainly in another voice"):
        learn(moss, PLAIN)


def test_labels_give_a_table_and_a_threshold(narrow):
    own = voices.EXAMPLES[25:]
    learned = learn(narrow, own + PLAIN, [True] * len(own) + [False] * len(PLAIN))
    assert (learned.used, learned.contrasted) == (len(own), len(PLAIN))
    [best] = [row for row in learned.table if row.threshold == learned.recommended]
    assert best.f1 == max(row.f1 for row in learned.table) > 0.9
    recalls = [row.recall for row in learned.table]
    assert recalls == sorted(recalls, reverse=True)


def test_meaningless_labels_do_not_look_learnable():
    fp = Fingerprint.from_replies(PLAIN[:30])
    learned = learn(fp, PLAIN[30:], [row % 2 == 0 for row in range(len(PLAIN) - 30)])
    assert all(row.precision < 0.75 for row in learned.table if row.recall > 0.3)


def test_labels_can_be_mixed_and_overrule_the_fingerprint():
    fp = Fingerprint.from_replies([*voices.EXAMPLES[:25], voices.DRAFT])
    texts = [voices.DRAFT, "Okay!", *voices.EXAMPLES[25:]]
    learned = learn(fp, texts, [False, True] + [None] * (len(texts) - 2), range(len(texts)))
    assert learned.fingerprint.contrast == (voices.DRAFT,)
    assert not {voices.DRAFT, "Okay!"} & set(learned.fingerprint.replies)
    assert learned.used > 15


def test_the_embedder_and_mean_vector_are_kept():
    vectors = np.random.default_rng(0).normal(size=(25, 4))
    fp = Fingerprint.from_replies(voices.EXAMPLES[:25], vectors=vectors, embedder="remote")
    learnt = Fingerprint.from_bytes(learn(fp, voices.EXAMPLES[25:]).fingerprint.to_bytes())
    assert learnt.embedder == "remote"
    assert learnt.distances(vectors) == fp.distances(vectors)


def test_repeated_learning_stays_within_the_limit_and_keeps_the_first_replies(narrow, monkeypatch):
    monkeypatch.setattr(limits, "FINGERPRINT_REPLIES", 40)
    monkeypatch.setattr(learning, "_NEW_REPLIES", 10)
    fp = narrow
    for log in (voices.EXAMPLES[25:], AT_WORK[:25], AT_WORK[25:]):
        fp = learn(fp, log, [True] * len(log)).fingerprint
    assert len(fp.replies) == 40
    assert fp.replies[:25] == narrow.replies


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"texts": []}, "at least 10"),
        ({"texts": ["Okay!"] * 50}, "has 0 replies"),
        ({"texts": "one string"}, "not as one string"),
        ({"texts": PLAIN, "labels": [True]}, "1 labels"),
        ({"texts": PLAIN, "groups": ["a"]}, "one group for each"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused(moss, arguments, message):
    with pytest.raises(InvalidInput, match=message):
        learn(moss, **arguments)
