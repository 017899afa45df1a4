from tempfile import TemporaryDirectory

import pytest

from tests.chaos.rig import Rig
from tests.chaos.storm import storm


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "distributed"])
def test_nothing_is_lost_or_doubled_under_every_kind_of_fault(embedded):
    with TemporaryDirectory() as folder, Rig(folder, embedded=embedded, quick=True) as rig:
        figures = storm(rig, seed=1, rounds=1, replies=500, per_second=60)
    # The audit inside `storm` would also pass a system that fails all its work visibly.
    assert figures["outcomes"].keys() == {"shipped", "warned", "blocked", "recovered"}
    assert figures["runs"]["finished"] >= 1
    assert figures["builds"]["finished"] >= 5
