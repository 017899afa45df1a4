"""Keeps all workers together under each provider's rates, with live traffic first.

A budget is the moment up to which it is already spent. A request moves that moment on, and may go
only if it then lies no further ahead than its kind of traffic is allowed. A provider's own
refusal moves it on too, which makes every worker back off.
"""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import Float, and_, bindparam, case, or_, select

from voicedrift.errors import DatabaseUnavailable, ProviderRejected, ProviderUnavailable
from voicedrift.models import ProviderUse
from voicedrift.models.base import table_of
from voicedrift.models.database import database, insert, writing
from voicedrift.providers import RateLimit, RateLimited
from voicedrift.settings import settings

Provider = Literal["embedder", "llm"]

_LIVE_AHEAD = 4.0
_BULK_AHEAD = 1.0
# A minute's budget is spread over a little more, so that the burst above still fits into it.
_MINUTE = 60 + _LIVE_AHEAD + 1
_LIVE_MAX_WAIT = 10.0
_FIRST_PAUSE, _MAX_PAUSE = 2.0, 60.0
_PREFIXES = {"embedder": "VOICEDRIFT_EMBEDDING", "llm": "VOICEDRIFT_LLM"}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pause:
    seconds: float
    until: float


#: The last pause that this process called for each provider.
_pauses: dict[Provider, _Pause] = {}
_pausing = threading.Lock()


@contextmanager
def rate_limited(provider: Provider, *, live: bool) -> Iterator[RateLimit]:
    """The rate limit for calls to a provider inside the block. Their failures are counted."""
    try:
        yield lambda tokens: _wait_for_room(provider, tokens, live)
    except (ProviderUnavailable, ProviderRejected) as error:
        until = _back_off(provider, error) if isinstance(error, RateLimited) else 0.0
        columns = table_of(ProviderUse).c
        later = case((columns.requests_until > until, columns.requests_until), else_=until)
        first = insert(ProviderUse).values(provider=provider, errors=1, requests_until=until)
        again = {"errors": columns.errors + 1, "requests_until": later}
        with suppress(DatabaseUnavailable), writing() as db:
            db.exec(first.on_conflict_do_update(index_elements=["provider"], set_=again))
        raise


def recently_refused(provider: Provider) -> bool:
    """Whether the provider has limited this process's rate within the last minutes."""
    return provider in _pauses and time.time() < _pauses[provider].until + 2 * _MAX_PAUSE


def wait_for_pause(provider: Provider) -> None:
    """For bulk work: threads that wait here go on together, and so can share a request."""
    time.sleep(_seconds_until_room(provider, _BULK_AHEAD))


def _back_off(provider: Provider, error: RateLimited) -> float:
    """When the budget is next free: after the pause that was asked for, or twice the last one."""
    with _pausing:
        last = _pauses[provider] if recently_refused(provider) else None
        # Requests that were under way when a pause began say nothing new.
        if last is None or last.until <= time.time():
            doubled = 2 * last.seconds if last else _FIRST_PAUSE
            seconds = min(error.retry_after or doubled, _MAX_PAUSE)
            _pauses[provider] = _Pause(seconds, time.time() + seconds)
            _log.warning("%s All workers pause for %.0f s.", error, seconds)
        return _pauses[provider].until + _LIVE_AHEAD


def _wait_for_room(provider: Provider, tokens: int, live: bool) -> None:
    chosen = settings()
    rpm, tpm = (
        (chosen.embedding_rpm, chosen.embedding_tpm)
        if provider == "embedder"
        else (chosen.llm_rpm, chosen.llm_tpm)
    )
    costs = {"requests_until": _MINUTE / rpm if rpm else 0.0}
    if tpm:
        costs["tokens_until"] = tokens * _MINUTE / tpm
    ahead = _LIVE_AHEAD if live else _BULK_AHEAD
    give_up = time.monotonic() + _LIVE_MAX_WAIT
    while True:
        if (rpm or tpm) and _spend(provider, costs, ahead):
            return
        wait = _seconds_until_room(provider, ahead)
        if not (rpm or tpm or wait):
            return
        if live and time.monotonic() + wait > give_up:
            raise ProviderUnavailable(
                f"The {provider}'s rate is used up; slow down, or set {_PREFIXES[provider]}_RPM "
                f"and {_PREFIXES[provider]}_TPM to your account's limits."
            )
        jitter = min(max(costs.values()), 1.0) * random.uniform(0.2, 1)
        time.sleep(max(wait, jitter, 0.01 if live else 0.1))


def _seconds_until_room(provider: Provider, ahead: float) -> float:
    """At the least: other requests may take the room first."""
    columns = table_of(ProviderUse).c
    with database().connect(write=False) as db:
        until = db.scalar(select(columns.requests_until).where(columns.provider == provider))
    return max((until or 0.0) - ahead - time.time(), 0.0)


def _spend(provider: Provider, costs: dict[str, float], ahead: float) -> bool:
    given = {"who": provider, "now": time.time(), "ahead": ahead}
    given |= {f"cost_{name}": cost for name, cost in costs.items()}
    with database().connect(write=True) as db:
        return db.scalar(_spending(db.dialect.name, *costs), given) is not None


@cache
def _spending(dialect: str, *budgets: str) -> Any:
    columns = table_of(ProviderUse).c
    now, ahead = bindparam("now", type_=Float), bindparam("ahead", type_=Float)
    costs = {name: bindparam(f"cost_{name}", type_=Float) for name in budgets}
    spent = {
        name: case((columns[name] > now, columns[name]), else_=now) + costs[name]
        for name in budgets
    }
    room = and_(*(or_(columns[name] <= now, spent[name] <= now + ahead) for name in budgets))
    first = {name: now + costs[name] for name in budgets}
    spend = insert(ProviderUse).values(provider=bindparam("who"), **first)
    spend = spend.on_conflict_do_update(index_elements=["provider"], set_=spent, where=room)
    return spend.returning(columns.provider)
