"""Threads that read a run's source into the database after its request has been answered."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager

from voicedrift.errors import Overloaded, VoicedriftError, WorkFailed
from voicedrift.runs.loader import feed
from voicedrift.runs.sources import Options, Source
from voicedrift.tasks.rescore import rescore_chunk
from voicedrift.tasks.webhooks import deliver_webhooks
from voicedrift.web.api import failures, waking

AT_ONCE = 4
_DRAIN_SECONDS = 5

#: One for each place taken, done when it is given back.
_places: set[Future[None]] = set()
_stopping = threading.Event()


@contextmanager
def place() -> Iterator[None]:
    """Room for one more source. Taken before an upload, which bounds the disk they fill too."""
    if len(_places) >= AT_ONCE:
        raise Overloaded(f"{AT_ONCE} runs are being read already; start this one a little later.")
    _places.add(taken := Future[None]())
    try:
        yield
    finally:
        _places.remove(taken)
        taken.set_result(None)


async def start(name: str, source: Source, options: Options, held: ExitStack) -> str:
    """The run's id, once it has a first chunk. `held` is closed when the source has been read."""
    started: Future[str] = Future()
    started.set_running_or_notify_cancel()

    def on_chunk(run_id: str) -> None:
        if not started.done():
            started.set_result(run_id)
        if _stopping.is_set():
            raise WorkFailed("The server stopped before it had read the log; start the run again.")
        with waking.or_leave_to_sweep():
            rescore_chunk.delay()

    def read() -> None:
        try:
            with held:
                feed(name, source, options, on_chunk=on_chunk, resume=False)
            with waking.or_leave_to_sweep():
                deliver_webhooks.delay()
        except Exception as error:
            known = error if isinstance(error, VoicedriftError) else failures.unexpected(error)
            if not started.done():  # After that, the run itself shows the failure.
                started.set_exception(known)

    threading.Thread(target=read, name="voicedrift-feeder", daemon=True).start()
    return await asyncio.wrap_future(started)


@asynccontextmanager
async def draining(_: object) -> AsyncIterator[None]:
    """When the server stops, short logs finish. A long one fails its run, saying why."""
    yield
    await asyncio.to_thread(wait, set(_places), _DRAIN_SECONDS)
    _stopping.set()
    await asyncio.to_thread(wait, set(_places), _DRAIN_SECONDS)
