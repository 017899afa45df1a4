"""HTTP connections that a stalled client cannot keep, or use to crowd others out."""

import asyncio
import sys
from contextlib import suppress
from typing import ClassVar

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

#: A client that we wait for must send a kilobyte, or read something, between two looks.
_LOOK_SECONDS = 20.0
_FILES = 65_536


if sys.platform == "win32":  # It has no such limit.

    def allow_more_files() -> None:
        pass

    def _most_files() -> int:
        return _FILES

else:
    import resource

    def allow_more_files() -> None:
        """Many systems start a process with 1,024, and let it ask for more."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _FILES if hard == resource.RLIM_INFINITY else min(hard, _FILES)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))

    def _most_files() -> int:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


class Connection(H11Protocol):
    """On h11, since httptools, though a little quicker, reads headers of any size."""

    #: All that are open, the longest silent first.
    _open: ClassVar[dict["Connection", None]] = {}
    _received = _drains = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Half the files are left for the database, the broker and connections not yet seen here.
        if len(self._open) >= _most_files() / 2:
            idle = (one for one in self._open if one.timeout_keep_alive_task or one._is_awaited())
            if oldest := next(idle, None):
                oldest._drop()
        self._open[self] = None
        self._look(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.pop(self, None)
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        self._open[self] = self._open.pop(self, None)
        super().data_received(data)

    def resume_writing(self) -> None:
        self._drains += 1
        super().resume_writing()

    def _is_awaited(self) -> bool:
        """Whether the client owes us the rest of a request, or has yet to read an answer."""
        if self.transport.get_write_buffer_size():
            return True
        if self.conn.their_state is h11.IDLE:
            return self.timeout_keep_alive_task is None
        return self.conn.their_state is h11.SEND_BODY and not self.flow.read_paused

    def _look(self, earlier: object) -> None:
        unsent = self.transport.get_write_buffer_size()
        progress = self.cycle, self._received // 1024, self._drains, unsent
        now = progress if self._is_awaited() else None
        if now and now == earlier:
            self._drop()
        else:
            self._timer = self.loop.call_later(_LOOK_SECONDS, self._look, now)

    def _drop(self) -> None:
        self._open.pop(self, None)
        self.transport.abort()
