"""Keeps all workers together under each provider's rates, with live traffic first.

A budget is the moment up to which it is already spent. A request moves that moment on, and may go
only if it then lies no further ahead than its kind of traffic is allowed.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Literal

from sqlalchemy import Float, and_, bindparam, case, or_

from voicedrift.errors import DatabaseUnavailable, ProviderRejected, ProviderUnavailable
from voicedrift.models import ProviderUse
from voicedrift.models.base import table_of
from voicedrift.models.database import database, insert, writing
from voicedrift.providers import RateLimit
from voicedrift.settings import settings

Provider = Literal["embedder", "llm"]

_LIVE_AHEAD = 4.0
_BULK_AHEAD = 1.0
# A minute's budget is spread over a little more, so that the burst above still fits into it.
_MINUTE = 60 + _LIVE_AHEAD + 1
_LIVE_PATIENCE = 10.0


@contextmanager
def rate_limited(provider: Provider, *, live: bool) -> Iterator[RateLimit]:
    """The rate_limit for calls to a provider inside the block. Their failures are counted."""
    try:
        yield lambda tokens: _wait_for_room(provider, tokens, live)
    except (ProviderUnavailable, ProviderRejected):
        with suppress(DatabaseUnavailable), writing() as db:
            count = {"errors": table_of(ProviderUse).c.errors + 1}
            first = insert(ProviderUse).values(provider=provider, errors=1)
            db.exec(first.on_conflict_do_update(index_elements=["provider"], set_=count))
        raise


def _wait_for_room(provider: Provider, tokens: int, live: bool) -> None:
    chosen = settings()
    rpm, tpm = (
        (chosen.embedding_rpm, chosen.embedding_tpm)
        if provider == "embedder"
        else (chosen.llm_rpm, chosen.llm_tpm)
    )
    asked = {"requests_until": (1, rpm), "tokens_until": (tokens, tpm)}
    costs = {name: amount * _MINUTE / rate for name, (amount, rate) in asked.items() if rate}
    give_up = time.monotonic() + _LIVE_PATIENCE
    while costs and not _spend(provider, costs, _LIVE_AHEAD if live else _BULK_AHEAD):
        if live and time.monotonic() > give_up:
            raise ProviderUnavailable(
                f"The {provider}'s configured rate is used up; slow down or raise its limit."
            )
        pause = min(max(costs.values()), 1.0) * random.uniform(0.2, 1)
        time.sleep(max(pause, 0.01 if live else 0.1))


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
