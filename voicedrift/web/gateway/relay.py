"""A response whose status is open until its first bytes, and whose work ends with its caller."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from fastapi import Response
from starlette.types import Receive, Scope, Send

from voicedrift.errors import DriftBlocked, VoicedriftError
from voicedrift.web.api import failures
from voicedrift.web.gateway.completions import Json, event


class Relay(Response):
    """`work` sets the status and headers, writes, and finishes. Its errors reach the caller."""

    def __init__(self, work: Callable[["Relay"], Awaitable[None]]) -> None:
        super().__init__()
        self.raw_headers.clear()
        self._work = work
        self._started = False
        #: From here on, the work goes on though the caller hangs up.
        self._finished = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        work = asyncio.ensure_future(self._answer())
        hanging_up = asyncio.ensure_future(receive())  # After the body, nothing else comes.
        hanging_up.add_done_callback(lambda _: self._finished or work.cancel())
        try:
            await asyncio.wait([work])
        finally:
            hanging_up.cancel()
            work.cancel()

    async def _answer(self) -> None:
        try:
            await self._work(self)
        except Exception as error:
            error = error if isinstance(error, VoicedriftError) else failures.unexpected(error)
            await self.fail(error.status, openai_error(error))

    async def write(self, body: bytes, *, last: bool = False) -> None:
        if self._finished or not (body or last):
            return
        if not self._started:
            self._started = True
            if last:
                self.headers["content-length"] = str(len(body))
            start = {"status": self.status_code, "headers": self.raw_headers}
            await self._send({"type": "http.response.start", **start})
        self._finished |= last
        await self._send({"type": "http.response.body", "body": body, "more_body": not last})

    async def fail(self, status: int, document: Json) -> None:
        """In the middle of a stream, the SDKs take an event with an `error` as one."""
        body = json.dumps(document).encode()
        if not self._started:
            self.status_code, self.headers["content-type"] = status, "application/json"
            if status != 502:
                # The SDKs would retry a 409 or a 503, and pay for another completion each time.
                self.headers["x-should-retry"] = "false"
        await self.write(b"\n\n" + event(body) if self._started else body, last=True)


def openai_error(error: VoicedriftError) -> Json:
    details = error.verdict.model_dump() if isinstance(error, DriftBlocked) else {}
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    problem = failures.Problem.of(error, **details)
    return {"error": {"type": kind, "param": None, **problem.model_dump()}}
