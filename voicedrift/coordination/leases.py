"""One worker at a time on a row, however often its message arrives.

A lease is short and renewed while its holder lives, so a killed worker's rows are free within
seconds and a slow LLM call is still never repeated.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import count
from typing import Any, TypeVar

from sqlmodel import update

from voicedrift.errors import DatabaseUnavailable, VoicedriftError
from voicedrift.models.base import Leased, table_of
from voicedrift.models.database import reading, writing
from voicedrift.schemas import new_id

LEASE_SECONDS = 20
#: How long published work may wait before the sweep sends it again.
RESEND_SECONDS = 20
# A crash takes every task in the process with it. Rows that were there twice run one at a time,
# so that only the guilty one reaches the limit.
_RUN_ALONE_AT = 2
_GIVE_UP_AT = 4
CRASHED = "It crashed its worker again and again, so it was given up on; see the worker's log."

#: Columns that mark a row's work as over, for the update that stores its result.
FINISHED = {"due_at": None, "holder": None, "leased_until": 0, "crashes": 0}

Held = TypeVar("Held", bound=Leased)
#: A row's model and key, and the seconds that its lease lasts.
_Claim = tuple[type[Leased], str, int]
_alone = threading.Lock()
_log = logging.getLogger(__name__)


def runs_alone(row: Leased) -> bool:
    return row.crashes > _RUN_ALONE_AT


def keeps_crashing(row: Leased) -> bool:
    """If so, the holder must record a failure instead of trying again."""
    return row.crashes > _GIVE_UP_AT


@contextmanager
def lease(model: type[Held], key: str, *conditions: Any) -> Iterator[Held | None]:
    """The row, or None if another worker has it or it no longer meets the conditions."""
    columns = table_of(model).c
    with ExitStack() as stack:
        row = _claim(model, key, *conditions, columns.crashes < _RUN_ALONE_AT)
        if row is None and _is_suspect(model, key):
            stack.enter_context(_alone)
            row = _claim(model, key, *conditions)
        if row is not None:
            stack.enter_context(holding(model, key, str(row.holder), LEASE_SECONDS))
        yield row


@contextmanager
def holding(model: type[Leased], key: str, holder: str, seconds: int) -> Iterator[None]:
    """Renew a claim until the block ends. An error of ours is no crash; any other counts as one."""
    renewed = _renewed(os.getpid())
    renewed[holder] = (model, key, seconds)
    release: dict[str, object] = {"holder": None, "leased_until": 0}
    try:
        yield
        release["crashes"] = 0
    except VoicedriftError:
        release["crashes"] = 0
        raise
    finally:
        del renewed[holder]
        with suppress(DatabaseUnavailable), writing() as db:  # Then the lease runs out by itself.
            db.exec(_update_held(model, key, holder).values(release))


def _claim(model: type[Held], key: str, *conditions: Any) -> Held | None:
    table, now = table_of(model), time.time()
    claim = (
        update(table)
        .where(table.c.id == key, table.c.leased_until <= now, *conditions)
        .values(holder=new_id(), leased_until=now + LEASE_SECONDS, crashes=table.c.crashes + 1)
        .returning(table)
        .execution_options(binary=True)
    )
    with writing() as db:
        row = db.exec(claim).mappings().first()
    return model(**row) if row else None


def _is_suspect(model: type[Leased], key: str) -> bool:
    table = table_of(model)
    suspect = table.select().with_only_columns(table.c.id)
    suspect = suspect.where(
        table.c.id == key, table.c.crashes >= _RUN_ALONE_AT, table.c.leased_until <= time.time()
    )
    with reading() as db:
        return db.scalar(suspect) is not None


def _update_held(model: type[Leased], key: str, holder: str) -> Any:
    table = table_of(model)
    return update(table).where(table.c.id == key, table.c.holder == holder)


@cache
def _renewed(pid: int) -> dict[str, _Claim]:
    """This process's claims by holder, with the thread that keeps them alive."""
    held: dict[str, _Claim] = {}
    threading.Thread(target=_renew, args=(held,), name="voicedrift-leases", daemon=True).start()
    return held


def _renew(held: dict[str, _Claim]) -> None:
    for second in count(1):
        time.sleep(1)
        # One transaction a row: holding several locks could deadlock with a batch of verdicts.
        for holder, (model, key, seconds) in list(held.items()):
            if second % (seconds // 4):  # Four times in a lease's length.
                continue
            try:
                with writing() as db:
                    until = time.time() + seconds
                    db.exec(_update_held(model, key, holder).values(leased_until=until))
            except VoicedriftError as error:
                _log.warning("%s", error)
                break
