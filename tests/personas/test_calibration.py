import pytest

from tests.support import voices
from tests.support.services import (
    answer,
    build,
    build_from_examples,
    finish,
    request,
    sources_of,
)
from voicedrift.personas import builds, calibration
from voicedrift.personas import queries as persona_queries
from voicedrift.personas.calibration import Log
from voicedrift.replies import scoring
from voicedrift.replies import service as reply_service
from voicedrift.voice import Sample

GOOD = voices.EXAMPLES[25:]
BAD = [voices.plain_reply(seed) for seed in range(12)]
LABELLED = Log([Sample(text, text in GOOD) for text in GOOD + BAD])


def say(texts):
    return [scored.answer for scored in scoring.score([request(text) for text in texts])]


def calibrate_stored():
    return calibration.calibrate("moss", calibration.stored("moss"))


@pytest.fixture
def half(configure):
    build(examples=voices.EXAMPLES[:25])


def test_both_labels_give_false_alarms_catches_a_table_and_a_threshold(half):
    result = calibration.calibrate("moss", LABELLED)
    assert (result.false_alarms.labelled, result.caught.labelled) == (25, 12)
    assert result.false_alarms.after <= 2
    assert result.caught.before == result.caught.after == 12
    [best] = [row for row in result.table if row.threshold == result.recommended]
    assert best.f1 == max(row.f1 for row in result.table) > 0.9


def test_a_label_stands_for_the_unlabelled_replies_with_its_verdict(half):
    verdicts = say(BAD[:4] + GOOD)
    passed = [verdict for verdict in verdicts if not verdict.alert]
    for verdict in [*verdicts[:4], passed[0]]:
        reply_service.set_label(verdict.id, False)
    reply_service.set_label(passed[1].id, True)
    # One miss in two that passed stands for a dozen, so four catches of five are far from 80%.
    assert calibrate_stored().table[-1].recall < 0.4


def test_recall_is_not_reported_from_alerts_alone(half):
    alerts = [verdict for verdict in say(GOOD + BAD) if verdict.alert]
    for number, verdict in enumerate(alerts):
        reply_service.set_label(verdict.id, number == 0)
    result = calibrate_stored()
    assert (result.table, result.recommended) == ([], None)
    assert "no recall" in result.notes[0]


def test_a_label_taken_back_on_the_dashboard_is_unlearnt_however_old(db, monkeypatch):
    build_from_examples()
    [verdict] = say(voices.IN_VOICE[:1])
    reply_service.set_label(verdict.id, False)
    calibrate_stored()
    assert answer(voices.IN_VOICE[0]).alert
    reply_service.set_label(verdict.id, None)
    say(voices.EXAMPLES[:5])
    monkeypatch.setattr(calibration, "REPLIES", 3)
    assert calibrate_stored().unlearnt == 1
    assert answer(voices.IN_VOICE[0]).score == verdict.score


def test_a_run_that_learns_nothing_makes_no_version(half):
    first, second = (calibration.calibrate("moss", LABELLED) for _ in range(2))
    assert (first.version, second.version, second.used) == (2, 2, 0)
    assert len(persona_queries.detail("moss").versions) == 2


def test_a_cosine_persona_is_reported_on_its_distances(configure):
    build(contract={"scoring": "cosine", "threshold": 0.7}, examples=voices.EXAMPLES[:25])
    verdicts = say(GOOD + BAD)
    result = calibration.calibrate("moss", LABELLED)
    assert result.scoring == "cosine"
    assert result.false_alarms.after == sum(verdict.alert for verdict in verdicts[:25])
    assert result.alert_rate_after == sum(verdict.alert for verdict in verdicts) / 37


def test_a_rebuild_keeps_what_was_learnt_unless_told_to_forget(half):
    calibration.calibrate("moss", Log([Sample(voices.IN_VOICE[0], False)]))
    assert "--forget" in finish(builds.rebuild("moss", sources_of())).notes[0]
    assert answer(voices.IN_VOICE[0]).alert
    finish(builds.rebuild("moss", sources_of(), forget=True))
    assert not answer(voices.IN_VOICE[0]).alert
