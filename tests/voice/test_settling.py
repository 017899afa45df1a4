import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedrift.voice import settling
from voicedrift.voice.scorer import IDENTITY, Readings
from voicedrift.voice.settling import REPLIES, Traffic


def traffic(scorer, z_scores):
    """Replies on new subjects that keep the voice's frame and registers."""
    ones = np.ones(len(z_scores))
    frame, registers = ones * scorer.identity.own_frame, np.outer(ones, scorer.profile.means)
    return Traffic(Readings(np.array(z_scores), frame, 0 * ones, 0 * ones, registers), ones)


@given(seed=st.integers(0, 999), centre=st.floats(-2, 5), spread=st.floats(0, 3))
def test_identity_loosens_in_proportion_to_the_medians_rise(moss, seed, centre, spread):
    scorer = moss.voice.scorer
    first = traffic(scorer, np.random.default_rng(seed).normal(centre, spread, REPLIES))
    rise = max(np.median(scorer.evidence(first.readings)[:, IDENTITY]), 0)
    shift = settling.shift_for(scorer, first)
    assert 0 <= shift.identity <= 2 * rise + 1e-9
    assert 1 <= shift.stretch < 5


def test_drift_in_a_third_of_the_traffic_does_not_raise_the_bar(moss):
    scorer, good = moss.voice.scorer, np.linspace(2, 5, 40).tolist()
    mild, wild = (settling.shift_for(scorer, traffic(scorer, good + [z] * 20)) for z in (6, 30))
    assert mild.identity > 0
    assert wild.identity == pytest.approx(mild.identity)
