"""Leases, batching and rate limits: how many threads and workers share one job."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import voices
from tests.support.servers import eventually
from tests.support.services import change, retried, rows, sources_of
from voicedrift import providers
from voicedrift.coordination import leases, rate_limits
from voicedrift.coordination.batching import Batcher
from voicedrift.errors import ProviderUnavailable, WorkFailed
from voicedrift.models import Member, Reply
from voicedrift.operations import sweep
from voicedrift.personas import builds, members, reducer
from voicedrift.providers import requests
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.schemas import ContractChange, Submission


@pytest.fixture
def pending(db, add_persona):
    add_persona()
    reply_service.accept([Submission.of("moss", text=voices.DRAFT, id="r")])
    change(Reply, due_at=0)


def test_a_leased_row_is_left_alone_until_its_lease_runs_out(pending):
    with leases.lease(Reply, "r") as held:
        assert held.id == "r"
        assert reply_service.retry("r") == []
        assert sweep.replies_to_score() == []
        change(Reply, leased_until=0)
        assert sweep.replies_to_score() == ["r"]
        assert sweep.replies_to_score() == [], "sent once, not on every round"
        assert retried("r").outcome == "warned"


def test_work_that_keeps_crashing_fails_visibly(pending):
    for _ in range(4):
        with pytest.raises(ZeroDivisionError), leases.lease(Reply, "r"):
            raise ZeroDivisionError
    with pytest.raises(WorkFailed):
        reply_service.retry("r")
    assert "crashed" in reply_queries.find("r").error


def test_an_outage_is_not_counted_as_a_crash(pending):
    with pytest.raises(ProviderUnavailable), leases.lease(Reply, "r"):
        raise ProviderUnavailable("down")
    assert rows(Reply)[0].crashes == 0


def test_items_that_arrive_during_a_batch_share_the_next(configure):
    configure(VOICEDRIFT_EMBEDDING_RPM=1)
    batches, go = [], threading.Event()

    def double(items):
        batches.append(sorted(items))
        go.wait()
        return [2 * item for item in items]

    coalesced = Batcher(double)
    with ThreadPoolExecutor(10) as threads:
        first = threads.submit(coalesced, 0)
        eventually(lambda: batches)
        rest = threads.map(coalesced, range(1, 10))
        eventually(lambda: coalesced._forming and len(coalesced._forming[0]) == 9)
        go.set()
    assert [first.result(), *rest] == list(range(0, 20, 2))
    assert batches == [[0], list(range(1, 10))]


class Clock:
    """Stands in for the `time` module, so that minutes pass at once."""

    now = 1e9

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(rate_limits, "time", fake := Clock())
    return fake


@pytest.mark.parametrize(("tokens", "most"), [(1, 30), (500, 12)], ids=["requests", "tokens"])
def test_no_minute_holds_more_than_the_configured_rate(db, configure, clock, tokens, most):
    configure(VOICEDRIFT_EMBEDDING_RPM=30, VOICEDRIFT_EMBEDDING_TPM=6000)
    sent = []
    for _ in range(most + 8):
        with rate_limits.rate_limited("embedder", live=True) as rate_limit:
            rate_limit(tokens)
        sent.append(clock.now)
    busiest = max(sum(start <= moment < start + 60 for moment in sent) for start in sent)
    assert most * 0.8 <= busiest <= most


def test_live_traffic_goes_ahead_of_a_backfill_that_uses_the_whole_rate(configure, clock):
    configure(VOICEDRIFT_EMBEDDING_RPM=120)
    began = clock.now
    with rate_limits.rate_limited("embedder", live=False) as rate_limit:
        for _ in range(10):
            rate_limit(1)
    waited_until = clock.now
    with rate_limits.rate_limited("embedder", live=True) as rate_limit:
        for _ in range(4):
            rate_limit(1)
    assert began < waited_until == clock.now


def refuse(provider, retry_after=0):
    error = providers.RateLimited("Too fast.")
    error.retry_after = retry_after
    with pytest.raises(providers.RateLimited), rate_limits.rate_limited(provider, live=False):
        raise error


def seconds_held(provider, clock, live=False):
    began = clock.now
    with rate_limits.rate_limited(provider, live=live) as rate_limit:
        rate_limit(1)
    return clock.now - began


@pytest.mark.parametrize("provider", ["embedder", "llm"])
def test_a_refusal_pauses_every_worker_for_longer_each_time(db, clock, provider):
    held = []
    for _ in range(7):
        for _ in range(3):
            refuse(provider)
        held.append(seconds_held(provider, clock))
    assert held == pytest.approx([5, 7, 11, 19, 35, 63, 63], abs=0.5)

    clock.sleep(600)
    refuse(provider, retry_after=30)
    rate_limits._pauses.clear()  # As in another process.
    with pytest.raises(ProviderUnavailable, match=r"VOICEDRIFT_\w+_RPM"):
        seconds_held(provider, clock, live=True)
    clock.sleep(25)
    assert seconds_held(provider, clock, live=True) == pytest.approx(5, abs=0.5)


def test_a_build_finishes_on_voyages_free_tier(configure, vendors, monkeypatch):
    """With a minute of one second, and replies that together exceed a minute's tokens."""
    configure(**vendors.env, VOICEDRIFT_EMBEDDER="voyage")
    vendors.rpm, vendors.tpm, vendors.window = 3, 10_000, 1
    for name in ("_FIRST_PAUSE", "_MAX_PAUSE", "_LIVE_AHEAD", "_BULK_AHEAD"):
        monkeypatch.setattr(rate_limits, name, getattr(rate_limits, name) / 60)
    monkeypatch.setattr(requests, "FIRST_WAIT_SECONDS", 0.001)
    examples = [f"{text} " * (1_000 // len(text)) for text in voices.EXAMPLES]
    build_id = builds.add("moss", sources_of(examples), ContractChange())
    with ThreadPoolExecutor(128) as threads:
        list(threads.map(members.make, members.waiting(build_id)))
    reducer.reduce(build_id)
    assert builds.status(build_id).state == "finished"
    assert [member.error for member in rows(Member) if member.error] == []
    assert 0 < vendors.limited < 300
