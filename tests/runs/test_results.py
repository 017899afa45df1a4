"""Exports, breakdowns and comparisons."""

import csv
import io
import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.runs.steps import BAD, GOOD, load, numbered, rescore, work
from tests.support import services
from voicedrift.errors import Conflict, InvalidInput, NotFound
from voicedrift.models.selection import Selection
from voicedrift.operations.purge import purge
from voicedrift.runs import queries as run_queries
from voicedrift.runs import scorer
from voicedrift.runs.comparison import compare
from voicedrift.runs.findings import Breakdown, ByTime, ByTurn, Gatherer, findings
from voicedrift.runs.sources import StoredTraffic


def test_csv_cells_stay_text_in_a_spreadsheet(moss):
    formulas = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\n=1"]
    plain = ['Grüße, "sprout"\r\nand; =more', "2 + 2"]
    log = [{"text": text, "id": text, "model": text} for text in formulas + plain]
    content = b"".join(run_queries.as_csv(rescore(log))).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(content, newline="")))
    for column in ("text", "id", "model"):
        assert [row[column] for row in rows] == [f"'{text}" for text in formulas] + plain


@pytest.mark.parametrize("form", [run_queries.as_jsonl, run_queries.as_csv])
def test_an_export_is_refused_before_its_first_byte(moss, form):
    with pytest.raises(Conflict, match="still scoring"):
        form(load([GOOD]).run_id)
    with pytest.raises(NotFound):
        form("nothing")


def test_findings_count_judged_replies_by_turn_time_and_model(moss):
    log = [
        {"text": GOOD, "turn": 1, "model": "old", "timestamp": "2026-03-01T10:00:00+00:00"},
        {"text": "Okay!", "turn": 1, "model": "old", "timestamp": "2026-03-01T10:00:00+00:00"},
        {"text": BAD, "turn": 3, "model": "new", "timestamp": "2026-03-09T10:00:00+00:00"},
    ]
    found = findings(rescore(log * 4))

    def counts(shares):
        return [(share.label, share.judged, share.alerts) for share in shares]

    assert (found.replies, found.judged, found.alerts, sum(found.scores)) == (12, 8, 4, 8)
    assert counts(found.turns) == [("1", 4, 0), ("2", 0, 0), ("3", 4, 4)]
    assert counts(found.models) == [("old", 4, 0), ("new", 4, 4)]
    assert (found.period, [share.rate for share in found.times]) == ("day", [0, *[None] * 7, 1])
    assert [verdict["text"] for verdict in found.worst] == [BAD]
    assert set(found.reasons.values()) == {4}


@settings(max_examples=15)
@given(seed=st.integers(), size=st.integers(2, 6000), scale=st.integers(2, 11))
@pytest.mark.parametrize("kind", [Breakdown, ByTurn, ByTime])
def test_a_breakdown_stays_small_and_loses_no_reply(kind, seed, size, scale):
    pick = random.Random(seed)
    numbers = [0, 100, *(pick.randrange(10**scale) for _ in range(size))]
    name = {
        Breakdown: str,
        ByTurn: int,
        ByTime: lambda n: datetime.fromtimestamp(n, UTC).isoformat(),
    }
    keys, alerts = list(map(name[kind], numbers)), [number % 3 == 0 for number in numbers]
    breakdown = kind()
    for at in range(0, len(keys), 250):
        breakdown.add(keys[at : at + 250], alerts[at : at + 250])
    shares = breakdown.shares()
    assert len(shares) <= {Breakdown: 2000, ByTurn: 31, ByTime: 3300 if scale > 9 else 102}[kind]
    assert sum(share.judged for share in shares) == len(keys)
    assert sum(share.alerts for share in shares) == sum(alerts)


def test_comparing_two_thresholds_shows_the_alerts_that_change(db, moss):
    usual, lax = rescore(numbered(12)), rescore(numbered(12), threshold=1)
    result = compare(usual, lax)
    assert (result.compared, result.a.alerts, result.b.alerts) == (12, 4, 0)
    assert (result.new_alerts, result.cleared_alerts) == (0, 4)
    assert {change.id for change in result.cleared_examples} == {"r0", "r3", "r6", "r9"}
    assert compare(lax, usual).new_alerts == 4


def test_runs_of_overlapping_logs_are_matched_in_any_order_and_repeats_once_each(moss):
    log = numbered(12)
    a = rescore([*log, BAD, BAD, BAD], threshold=1)
    b = rescore([*log[:2], BAD, *log[:4:-1], {"id": "r4", "text": BAD}, BAD])
    result = compare(a, b)
    assert (result.compared, result.a.unmatched, result.b.unmatched) == (11, 4, 1)
    assert (result.new_alerts, result.cleared_alerts) == (5, 0)


def test_a_run_is_compared_with_the_live_verdicts_either_way_round(db, moss):
    for reply in numbered(6):
        services.answer(**reply)
    lax = rescore(StoredTraffic(None), persona=None, threshold=1)
    forward, back = compare("live", lax), compare(lax, "live")
    assert (forward.compared, forward.a.alerts, forward.cleared_alerts) == (6, 2, 2)
    assert (back.b.name, back.b.alerts, back.new_alerts) == ("live", 2, 2)
    with pytest.raises(Conflict, match="in common"):
        compare("live", rescore([{"id": "r1", "text": BAD}]))
    with pytest.raises(InvalidInput):
        compare("live", "live")


def test_findings_gathered_during_a_run_are_those_of_its_end(moss):
    run_id, gatherer = load(numbered(23)).run_id, Gatherer()
    for _ in range(3):
        scorer.score_next()
        gatherer.read_on(run_id, 1)
    with pytest.raises(Conflict, match="still scoring"):
        gatherer.findings(run_id)
    work()
    assert gatherer.findings(run_id) == findings(run_id)


def test_findings_hold_nothing_that_was_purged_after_it_was_gathered(moss):
    run_id, gatherer = load(numbered(23)).run_id, Gatherer()
    scorer.score_next()
    gatherer.read_on(run_id)
    purge(Selection(ids=frozenset(["r0"])))
    work()
    found = gatherer.findings(run_id)
    assert sum(found.scores) == 22
    assert "r0" not in [verdict["id"] for verdict in found.worst]
