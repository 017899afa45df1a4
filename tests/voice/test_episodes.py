import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedrift.voice.calibration import to_score
from voicedrift.voice.episodes import (
    PERSONA_WINDOW,
    SUSPECT,
    Episode,
    conversation_episodes,
    persona_episodes,
)

CALM, OFF = 0.08, 0.7
runs = st.lists(st.tuples(st.floats(0, 1), st.integers(1, 60)), max_size=12)
any_scores = runs.map(lambda found: [score for score, count in found for _ in range(count)])


def traffic(seed, count, shift=0.0):
    return to_score(np.random.default_rng(seed).normal(shift, 1, count)).tolist()


def test_two_odd_replies_are_not_a_drift_but_three_are():
    assert conversation_episodes([CALM, 1.0, 1.0, CALM]) == []
    assert conversation_episodes([CALM, OFF, OFF, OFF]) == [Episode(1, 3, None)]


def test_a_long_drift_with_lulls_is_one_episode():
    assert len(conversation_episodes(([OFF] * 6 + [CALM] * 2) * 10)) == 1


def test_a_return_to_voice_ends_the_episode_and_allows_another():
    found = conversation_episodes([OFF] * 50 + [CALM] * 6 + [OFF] * 3)
    assert found == [Episode(0, 2, 50), Episode(56, 58, None)]


def test_steady_conversations_seldom_alarm():
    assert np.mean([bool(conversation_episodes(traffic(seed, 30))) for seed in range(2000)]) < 0.015


def test_steady_traffic_does_not_alarm_even_at_twice_the_false_alarms():
    assert persona_episodes(traffic(0, 100 * PERSONA_WINDOW, shift=0.37)) == []


def test_one_conversation_gone_wrong_is_not_blamed_on_the_persona():
    assert persona_episodes([CALM] * 100 + [1.0] * 30 + [CALM] * 100) == []


def test_traffic_that_turns_half_off_voice_is_a_persona_episode():
    [episode] = persona_episodes([CALM] * 100 + [0.02, 0.5] * 75)
    assert episode.alarm > 130


def test_a_slight_lasting_shift_is_one_persona_episode():
    [episode] = persona_episodes(traffic(0, 500) + traffic(1, 1500, shift=1.2))
    assert 450 < episode.start < 550
    assert episode.alarm < 700
    assert episode.end is None


@pytest.mark.parametrize("find", [conversation_episodes, persona_episodes])
@given(scores=any_scores, cut=st.integers(0, 400))
def test_episodes_are_ordered_raised_by_suspects_and_never_taken_back(find, scores, cut):
    found = find(scores)
    marks = [mark for episode in found for mark in episode if mark is not None]
    assert marks == sorted(marks)
    assert all(scores[episode.alarm] > SUSPECT for episode in found)
    assert [e[:2] for e in find(scores[:cut])] == [e[:2] for e in found if e.alarm < cut]
