"""Receiving a run's source, and loading it after its request has been answered."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from voicedrift import limits
from voicedrift.chatlogs import Log, open_log
from voicedrift.errors import InvalidInput, Overloaded, Unavailable, VoicedriftError, WorkFailed
from voicedrift.models.reach import Reach
from voicedrift.runs.loader import Loader
from voicedrift.runs.sources import Options, ReplySource
from voicedrift.tasks.rescore import start_run
from voicedrift.web.api import failures, inputs

AT_ONCE = 4
_DRAIN_SECONDS = 5

#: One for each place taken, done when it is given back.
_places: set[Future[None]] = set()
_stopping = threading.Event()


async def receive(request: Request, name: str, **reading: Any) -> Log:
    """A request's body as a log."""
    with temporary(name) as path:
        async with await anyio.open_file(path, "wb") as file:
            async for chunk in inputs.chunks(request, limits.UPLOAD_BYTES):
                await file.write(chunk)
        return await run_in_threadpool(open_log, path, **reading)


@contextmanager
def temporary(name: str) -> Iterator[Path]:
    """A path for an upload. Its file is removed once it is open, so a crash leaves no text."""
    # The suffix helps to tell the format.
    file_name = re.sub(r"[^\w. -]", "_", name)[-60:].strip(". ") or "upload"
    try:
        with TemporaryDirectory(prefix="voicedrift-", ignore_cleanup_errors=True) as folder:
            yield (path := Path(folder, file_name))
    except InvalidInput as error:
        raise type(error)(str(error).replace(str(path), name)) from None
    except OSError as error:
        raise Unavailable(
            f"The server cannot keep the upload ({error.strerror}); make room in its TMPDIR."
        ) from None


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


async def start(
    name: str, source: ReplySource, options: Options, reach: Reach, held: ExitStack
) -> str:
    """Load a source on a thread, which then closes `held`. Returns the run's id once it has one."""
    started: Future[str] = Future()
    started.set_running_or_notify_cancel()

    def on_chunk(run_id: str) -> None:
        if not started.done():
            started.set_result(run_id)
        if _stopping.is_set():
            raise WorkFailed("The server stopped before it had read the log; start the run again.")

    def read() -> None:
        try:
            with held, Loader(name, resume=False, reach=reach) as loader:
                start_run(loader, source, options, on_chunk)
        except Exception as error:
            known = error if isinstance(error, VoicedriftError) else failures.unexpected(error)
            if not started.done():  # After that, the run itself shows the failure.
                started.set_exception(known)

    threading.Thread(target=read, name="voicedrift-loader", daemon=True).start()
    return await asyncio.wrap_future(started)


@asynccontextmanager
async def draining(_: object) -> AsyncIterator[None]:
    """The app's lifespan. At its end short logs finish, and a long one fails its run."""
    yield
    await asyncio.to_thread(wait, set(_places), _DRAIN_SECONDS)
    _stopping.set()
    await asyncio.to_thread(wait, set(_places), _DRAIN_SECONDS)
