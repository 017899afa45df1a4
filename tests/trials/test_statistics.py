from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from voicedrift.trials.statistics import excess_p, paired_p


@given(st.lists(st.integers(-600, 600), max_size=8))
def test_the_paired_test_counts_every_way_to_swap_the_arms(hundredths):
    totals = [sum(signed) for signed in product(*((size, -size) for size in hundredths))]
    share = sum(total >= sum(hundredths) for total in totals) / len(totals)
    assert paired_p(size / 100 for size in hundredths) == pytest.approx(share)


@given(*[st.integers(0, 50)] * 4)
def test_the_excess_test_is_fishers(alerts, fine, usual_alerts, usual_fine):
    expected = fisher_exact([[alerts, fine], [usual_alerts, usual_fine]], "greater").pvalue
    p = excess_p(alerts, alerts + fine, usual_alerts, usual_alerts + usual_fine)
    assert p == pytest.approx(expected)
