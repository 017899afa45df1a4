"""The chord that builds and trials share."""

from collections.abc import Sequence

from celery import Task, chord

from voicedrift.broker.sending import about
from voicedrift.tasks.app import app


def fan_out(member: Task, keys: Sequence[str], reducer: Task, key: str, persona: str) -> None:
    """`member` for each of `keys` at once, then `reducer` for `key`."""
    reduce = reducer.si(key).set(argsrepr=about(persona, key))
    header = [member.si(each).set(argsrepr=about(persona, each)) for each in keys]
    (chord(header, reduce, app=app) if header else reduce).apply_async()
