"""What a web app imports. It talks to the broker, and loads no numpy, SQLModel or vendor SDK."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from threading import Event
from typing import Any, TypedDict, Unpack

from celery import Celery

from voicedrift.broker.app import create_app
from voicedrift.broker.inbox import Answer, Recovery, Ticket, inbox_at
from voicedrift.broker.sending import put
from voicedrift.errors import (
    BrokerUnavailable,
    DatabaseUnavailable,
    InvalidInput,
    VerdictTimeout,
    VoicedriftError,
)
from voicedrift.schemas import Submission, Verdict, new_id, parse
from voicedrift.settings import Settings, settings


class Details(TypedDict, total=False):
    messages: Sequence[Mapping[str, Any]] | None
    metadata: Mapping[str, Any] | None
    turn: int | None
    timestamp: datetime | None


@dataclass(frozen=True)
class _Call:
    """Work on one of our threads, so that no socket can hold the caller past its timeout."""

    future: Future[Any]
    timeout: float
    late: VoicedriftError
    #: Set when the caller stops waiting, so that its thread does too.
    gone: Event

    def result(self) -> Any:
        try:
            wait([self.future], self.timeout)
        finally:
            self.gone.set()
        return self._outcome()

    async def aresult(self) -> Any:
        awaited = asyncio.wrap_future(self.future)
        try:
            await asyncio.wait([awaited], timeout=self.timeout)
        finally:
            self.gone.set()
            if not awaited.cancel() and not awaited.cancelled():
                awaited.exception()  # Marks it as seen; it is raised below.
        return self._outcome()

    def _outcome(self) -> Any:
        if self.future.cancel() or not self.future.done():
            raise self.late
        if (result := self.future.result()) is None:
            raise self.late
        return result


@dataclass(frozen=True)
class Handle:
    """A submitted reply."""

    id: str
    _client: "Client" = field(repr=False)
    _submission: Submission = field(repr=False)

    def result(self, timeout: float = 5) -> Verdict:
        """Wait for the verdict."""
        verdict: Verdict = self._client._checking(
            self._submission, timeout, recovery=Recovery.UNHURRIED
        ).result()
        return verdict

    async def aresult(self, timeout: float = 5) -> Verdict:
        call = self._client._checking(self._submission, timeout, recovery=Recovery.UNHURRIED)
        verdict: Verdict = await call.aresult()
        return verdict


class Client:
    """Safe to share between threads and forks. With no broker, it runs the workers itself."""

    def __init__(self, broker_url: str | None = None) -> None:
        chosen = parse(Settings, {"broker_url": broker_url}) if broker_url else settings()
        self._url = chosen.broker_url

    def submit(
        self,
        persona: str,
        text: str,
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> Handle:
        """Queue a reply and return at once."""
        reply = Submission.of(persona, text=text, id=id, conversation_id=conversation_id, **details)
        handle: Handle = self._submitting(reply, timeout).result()
        return handle

    def check(
        self,
        persona: str,
        text: str,
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> Verdict:
        """Wait for a reply's verdict. Send `verdict.text`, which is None when it was blocked."""
        reply = Submission.of(persona, text=text, id=id, conversation_id=conversation_id, **details)
        verdict: Verdict = self._checking(reply, timeout).result()
        return verdict

    async def asubmit(
        self,
        persona: str,
        text: str,
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> Handle:
        """`submit`, without blocking the event loop."""
        reply = Submission.of(persona, text=text, id=id, conversation_id=conversation_id, **details)
        handle: Handle = await self._submitting(reply, timeout).aresult()
        return handle

    async def acheck(
        self,
        persona: str,
        text: str,
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> Verdict:
        """`check`, without blocking the event loop."""
        reply = Submission.of(persona, text=text, id=id, conversation_id=conversation_id, **details)
        verdict: Verdict = await self._checking(reply, timeout).aresult()
        return verdict

    async def first_answers(
        self, replies: Sequence[Submission], timeout: float
    ) -> Sequence[Answer]:
        """For the HTTP API: many replies in one task. None for each that needs an `acheck`."""
        late = VerdictTimeout(f"The batch got no verdicts within {_checked(timeout):g} s.")

        def work(end: float, gone: Event) -> Sequence[Answer] | None:
            with suppress(TimeoutError):
                return self._ask(replies, end, Recovery.WITHIN_TIMEOUT, gone, new_id())
            return None

        try:
            answers: Sequence[Answer] = await _start(work, timeout, late).aresult()
        except VerdictTimeout:
            return [None] * len(replies)
        except VoicedriftError as error:
            return [error] * len(replies)
        return answers

    def _submitting(self, reply: Submission, timeout: float) -> _Call:
        def work(_end: float, _gone: Event) -> Handle:
            self._enqueue(reply)
            return Handle(reply.id, self, reply)

        kind = BrokerUnavailable if self._url else DatabaseUnavailable
        late = kind(
            f"Reply {reply.id!r} was not accepted within {_checked(timeout):g} s; "
            "run `voicedrift doctor`, and submit it again under the same id."
        )
        return _start(work, timeout, late)

    def _checking(
        self, reply: Submission, timeout: float, recovery: Recovery = Recovery.WITHIN_TIMEOUT
    ) -> _Call:
        late = VerdictTimeout(
            f"Reply {reply.id!r} got no verdict within {_checked(timeout):g} s; "
            "run `voicedrift doctor` to see whether the broker and a live worker are up."
        )
        return _start(lambda end, gone: self._verdict(reply, end, recovery, gone), timeout, late)

    def _enqueue(self, reply: Submission) -> None:
        if not self._url:
            _embedded().accept(reply)  # A memory broker dies with the process.
            if _embedded().exiting():
                return  # The next process's sweep scores it.
        # It is safe once the inbox has it, so the caller need not wait for Celery.
        wake = self._put([reply], Ticket.issue(0))
        _in_thread(_soon, wake) if self._url else wake()

    def _verdict(
        self, reply: Submission, end: float, recovery: Recovery, gone: Event
    ) -> Verdict | None:
        if not self._url:
            _embedded().start()  # First, so that the ticket tells the time that is really left.
        caller, left, pause = new_id(), end - time.monotonic(), 0.02
        # The last tenth is kept for the draft's verdict, whatever has become of its recovery.
        kept = 0 if recovery is Recovery.UNHURRIED else min(left / 10 + 0.15, left / 2)
        while True:
            try:
                [answer] = self._ask([reply], end - kept, recovery, gone, caller)
            except TimeoutError:
                if not kept or gone.is_set():
                    return None
                kept, recovery = 0, Recovery.GIVE_UP
                continue
            if isinstance(answer, VoicedriftError):
                raise answer
            pause = min(pause * 2, 0.5)
            if answer or gone.wait(min(pause, max(end - kept - time.monotonic(), 0))):
                return answer

    def _ask(
        self,
        replies: Sequence[Submission],
        end: float,
        recovery: Recovery,
        gone: Event,
        caller: str,
    ) -> Sequence[Answer]:
        ticket = Ticket.issue(max(end - time.monotonic(), 0.001), recovery, caller)
        self._put(replies, ticket)()
        return inbox_at(self._url).wait(ticket, end - time.monotonic(), gone)

    def _put(self, replies: Sequence[Submission], ticket: str) -> Callable[[], None]:
        return put(
            _app(self._url) if self._url else _embedded().start(), self._url, replies, ticket
        )


def _soon(wake: Callable[[], None]) -> None:
    """If this fails, the sweep finds the ticket."""
    time.sleep(0.0005)  # Or the caller, who is about to return, would wait for this thread's GIL.
    wake()


def _checked(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86400:
        raise InvalidInput("`timeout` must be more than 0 and at most 86,400 seconds.")
    return timeout


def _start(work: Callable[[float, Event], object], timeout: float, late: VoicedriftError) -> _Call:
    """`work` gets the deadline, and returns None if it ran out of time."""
    gone = Event()
    return _Call(_in_thread(work, time.monotonic() + timeout, gone), timeout, late, gone)


def _in_thread(work: Callable[..., object], *arguments: object) -> Future[Any]:
    """On one of our threads or, once the interpreter is exiting and allows none, on this one."""
    with suppress(RuntimeError):
        return _threads().submit(work, *arguments)
    done: Future[Any] = Future()
    try:
        done.set_result(work(*arguments))
    except VoicedriftError as error:
        done.set_exception(error)
    return done


def _embedded() -> Any:
    from voicedrift.workers import embedded

    return embedded


@cache
def _app(broker_url: str) -> Celery:
    return create_app(broker_url)


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(512, "voicedrift-client")


def _forget_parent() -> None:
    _threads.cache_clear()
    _app.cache_clear()


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_forget_parent)
