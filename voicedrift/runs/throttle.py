"""A backfill leaves room for live replies where a low priority is not enough.

With two cores or one process, a live reply would wait behind it at each of its dozen steps.
"""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

from sqlmodel import select

from voicedrift.errors import DatabaseUnavailable
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.settings import settings

Item = TypeVar("Item")

_CORES = os.cpu_count() or 1
_LATELY_SECONDS = 3
_WORK_SECONDS, _REST_SECONDS = 0.0005, 0.001


def is_crowded() -> bool:
    is_cramped = not settings().broker_url or _CORES <= 2
    return is_cramped and _has_live_traffic(int(time.time()))


@lru_cache(maxsize=1)
def _has_live_traffic(second: int) -> bool:
    lately = select(Reply.id).where(Reply.created_at > second - _LATELY_SECONDS)
    with suppress(DatabaseUnavailable), reading() as db:
        return db.exec(lately.limit(1)).first() is not None
    return False


def with_rests(items: Iterable[Item]) -> Iterator[Item]:
    """While it is crowded, the work of making and using the items comes in short bursts."""
    rested = time.monotonic()
    for item in items:
        yield item
        if time.monotonic() > rested + _WORK_SECONDS:
            if is_crowded():
                time.sleep(_REST_SECONDS)
            rested = time.monotonic()
