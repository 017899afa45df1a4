"""What `voicedrift doctor` checks without a broker: the database, its rows and the providers."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, TypeVar

from sqlalchemy import text
from sqlmodel import col, func, select

from voicedrift import providers
from voicedrift.errors import BadSetting, VoicedriftError
from voicedrift.models import Build, Reply, schema
from voicedrift.models.database import database, reading
from voicedrift.personas import builds, contracts, measurement
from voicedrift.settings import settings, workspace
from voicedrift.webhooks import service as webhook_service

Result = TypeVar("Result")

#: Work this long past its due time is not just waiting for the next sweep.
LATE_SECONDS = 120
# Read at start: after an upgrade, a worker that was not restarted still runs the old code.
_VERSION = version("voicedrift")


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "advice", "problem"]
    #: For advice or a problem, it names the fix.
    message: str


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a thread that, unlike an executor's, does not hold up the process's exit if it hangs."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def shared_settings() -> dict[str, object]:
    """What all processes must agree on, by the name an operator knows it under. No secret."""
    return {
        "the version of voicedrift": _VERSION,
        "the embedder": providers.embedder_name(),
        "VOICEDRIFT_LLM_MODEL": settings().llm_model,
        "VOICEDRIFT_STORE_TEXT": settings().store_text,
        "VOICEDRIFT_RETENTION": settings().retention,
    } | {f"`{name}` in voicedrift.toml": value for name, value in workspace()}


def database_identity() -> str:
    """The same for one database, under whatever address it is reached."""
    with reading() as db:
        if database().is_sqlite:
            file = Path(str(database().name)).stat()
            return f"{file.st_dev}:{file.st_ino}"
        query = "SELECT extract(epoch FROM pg_postmaster_start_time()) || current_database()"
        return str(db.scalar(text(query)))


def check_database() -> Iterator[Finding]:
    with reading():
        yield Finding("ok", f"{database().name} has schema {schema.VERSION}.")
    if database().is_sqlite and settings().broker_url:
        yield Finding(
            "advice",
            "SQLite serves one machine and one writer at a time; for more, "
            "set VOICEDRIFT_DATABASE_URL to PostgreSQL.",
        )


def check_embedder() -> Iterator[Finding]:
    [vector] = providers.embed(["Hello."], lambda _: None)
    if isinstance(vector, VoicedriftError):
        raise vector
    yield Finding("ok", f"{providers.embedder_name()} answers with {len(vector)} dimensions.")


def check_llm() -> Iterator[Finding]:
    if not providers.llm_configured():
        yield Finding("ok", "None is configured; only --prompt, --card and auto_recover need one.")
        return
    with suppress(providers.UnusableAnswer):  # So few tokens may cut it off, but it did answer.
        providers.complete([{"role": "user", "content": "Say OK."}], lambda _: None, max_tokens=16)
    yield Finding("ok", f"{settings().llm_model} answers.")


def check_personas() -> Iterator[Finding]:
    with reading() as db:
        found = contracts.snapshots_of(db.connection(), None)
        last_builds = {name: builds.latest(db, name) for name in found}
    for name, snapshot in sorted(found.items()):
        if isinstance(snapshot, VoicedriftError):
            last = last_builds[name]
            yield Finding(
                "advice" if last and last.state == "building" else "problem", str(snapshot)
            )
            continue
        if mismatch := measurement.other_embedder(snapshot):
            yield Finding("problem", str(mismatch))
        if snapshot.action == "auto_recover":
            yield from _check_recovery(name)
    if not found:
        yield Finding("advice", "There is no persona yet; make one with `voicedrift persona add`.")


def _check_recovery(name: str) -> Iterator[Finding]:
    try:
        providers.check_llm()
    except BadSetting:
        yield Finding(
            "problem",
            f"Persona {name!r} is set to auto_recover, but no LLM can be called; set "
            "VOICEDRIFT_LLM_MODEL and its key, or run `voicedrift persona set --action warn`.",
        )


def check_work() -> Iterator[Finding]:
    cutoff = time.time() - LATE_SECONDS
    failing = select(func.count()).where(col(Reply.error).is_not(None))
    with reading() as db:
        failed = db.exec(failing.where(Reply.state == "failed")).one()
        late = sum(
            db.exec(
                select(func.count()).where(col(work.due_at) < cutoff, work.leased_until < cutoff)
            ).one()
            for work in (Reply, Build)
        )
    if failed:
        yield Finding(
            "problem",
            f"Replies given up on: {failed:,}; see why with `voicedrift failures list`, "
            "then run `voicedrift failures retry`, or `dismiss`.",
        )
    if late:
        yield Finding(
            "problem",
            f"Overdue replies and builds: {late:,}; start `voicedrift worker`, or add workers.",
        )


def check_webhooks() -> Iterator[Finding]:
    # By id only: an endpoint's URL can be a secret.
    for endpoint in webhook_service.infos():
        if endpoint.dead or endpoint.disabled:
            yield Finding(
                "problem",
                f"Endpoint {endpoint.id}{' answered 410, is disabled and' * endpoint.disabled} "
                f"has dead deliveries: {endpoint.dead:,}; mend the receiver and run "
                f"`voicedrift webhook replay {endpoint.id}`.",
            )
