from itertools import combinations

import pytest

from tests.support import voices
from voicedrift import Fingerprint
from voicedrift.voice import shortlist


@pytest.fixture(scope="module")
def cast():
    plain = [voices.plain_reply(seed) for seed in range(60)]
    replies = (
        voices.EXAMPLES[:30],
        plain[:30],
        voices.AT_WORK[:30],
        voices.EXAMPLES[20:],
        plain[30:],
    )
    return [Fingerprint.from_replies(each) for each in replies]


@pytest.mark.parametrize("rows", [1, 2, 256])
def test_twins_come_before_strangers_however_the_rows_are_cut(cast, monkeypatch, rows):
    monkeypatch.setattr(shortlist, "_ROWS_AT_ONCE", rows)
    assert shortlist.likely_pairs(iter(cast), 2) == [(0, 3), (1, 4)]
    assert shortlist.likely_pairs(iter(cast), 1000) == list(combinations(range(5), 2))
