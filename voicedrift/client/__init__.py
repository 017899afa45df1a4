"""What a web app imports. It talks to the broker, and loads no numpy, SQLModel or vendor SDK."""

import logging
import os
import time
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from threading import Event
from typing import Any, TypedDict, Unpack

from celery import Celery

from voicedrift.broker.app import create_app
from voicedrift.broker.inbox import Answer, Recovery, Ticket, inbox_at
from voicedrift.broker.sending import put
from voicedrift.client.calls import (
    GRACE_SECONDS,
    Call,
    LastKnown,
    Steps,
    arun,
    in_thread,
    run,
    start,
)
from voicedrift.client.streaming import Guard, cause_of
from voicedrift.errors import (
    BrokerUnavailable,
    DatabaseUnavailable,
    InvalidInput,
    VerdictTimeout,
    VoicedriftError,
)
from voicedrift.schemas import Policy, Submission, Verdict, new_id, parse
from voicedrift.settings import Settings, settings

_log = logging.getLogger(__name__)


class Details(TypedDict, total=False):
    messages: Sequence[Mapping[str, Any]] | None
    metadata: Mapping[str, Any] | None
    turn: int | None
    timestamp: datetime | None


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

    #: How long the end of a stream waits for its reply to be handed over, under `warn`.
    _grace = GRACE_SECONDS

    def __init__(self, broker_url: str | None = None) -> None:
        chosen = parse(Settings, {"broker_url": broker_url}) if broker_url else settings()
        self._use(chosen.broker_url)

    def _use(self, broker_url: str | None) -> None:
        self._url = broker_url
        self._policies = LastKnown[Policy](lambda policy: policy.action == "warn")
        #: Streamed replies that were begun but will get no verdict, by persona and cause.
        self.unscored = Counter[tuple[str, str]]()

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

    def guard(
        self,
        persona: str,
        chunks: Iterable[str | None],
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> Generator[str, None, None]:
        """The chunks of a streamed reply, as the contract lets them pass. Raises DriftBlocked."""
        given = {"id": id, "conversation_id": conversation_id, **details}
        try:
            guard = run(self._guarding(persona, given, timeout))
            with self._counting_breaks(persona):
                for chunk in chunks:
                    if text := run(guard.add(_text_of(chunk))):
                        yield text
        finally:
            if close := getattr(chunks, "close", None):
                close()  # If our reader has left, this ends the request to the LLM.
        if text := run(guard.end(given)):
            yield text

    async def aguard(
        self,
        persona: str,
        chunks: AsyncIterable[str | None],
        id: str | None = None,
        conversation_id: str | None = None,
        *,
        timeout: float = 5,
        **details: Unpack[Details],
    ) -> AsyncGenerator[str, None]:
        """`guard`, for an asynchronous stream."""
        given = {"id": id, "conversation_id": conversation_id, **details}
        try:
            guard = await arun(self._guarding(persona, given, timeout))
            with self._counting_breaks(persona):
                async for chunk in chunks:
                    if text := await arun(guard.add(_text_of(chunk))):
                        yield text
        finally:
            if close := getattr(chunks, "aclose", None):
                await close()
        if text := await arun(guard.end(given)):
            yield text

    async def first_answers(
        self, replies: Sequence[Submission], timeout: float
    ) -> Sequence[Verdict | VoicedriftError | None]:
        """For the HTTP API: many replies in one task. None for each that needs an `acheck`."""
        late = VerdictTimeout(f"The batch got no verdicts within {_checked(timeout):g} s.")

        def work(end: float, gone: Event) -> Sequence[Answer] | None:
            with suppress(TimeoutError):
                return self._ask(replies, end, Recovery.WITHIN_TIMEOUT, gone, new_id())
            return None

        try:
            answers: Sequence[Verdict | VoicedriftError | None] = await start(
                work, timeout, late
            ).aresult()
        except VerdictTimeout:
            return [None] * len(replies)
        except VoicedriftError as error:
            return [error] * len(replies)
        return answers

    def _guarding(self, persona: str, details: Mapping[str, Any], timeout: float) -> Steps[Guard]:
        Submission.of(persona, text="", **details)  # A bad argument is refused before any text.
        asking = self._policies.read(
            persona,
            lambda: self._previewing(persona, "", timeout).result(),
            timeout,
            _no_answer(f"Persona {persona!r} gave no contract", timeout),
        )
        return Guard(self, persona, (yield from asking), timeout)

    @contextmanager
    def _counting_breaks(self, persona: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.unscored[persona, cause_of(error)] += 1
            raise

    def _previewing(self, persona: str, text: str, timeout: float) -> Call:
        reply = Submission.of(persona, text=text, unfinished=True)
        late = _no_answer(f"Persona {persona!r} gave no answer", timeout)
        return start(lambda end, gone: self._preview(reply, end, gone), timeout, late)

    def _preview(self, reply: Submission, end: float, gone: Event) -> object:
        return self._verdict(reply, end, Recovery.UNHURRIED, gone)

    def _send_shown(self, persona: str, text: str, details: Mapping[str, Any]) -> None:
        """Its user has the reply, so no failure is worth raising."""
        try:
            self._enqueue(Submission.of(persona, text=text, **details))
        except VoicedriftError as error:
            self.unscored[persona, error.code] += 1
            _log.warning("A reply of %r went unscored: %s", persona, error)

    def _submitting(self, reply: Submission, timeout: float) -> Call:
        def work(_end: float, _gone: Event) -> Handle:
            self._enqueue(reply)
            return Handle(reply.id, self, reply)

        kind = BrokerUnavailable if self._url else DatabaseUnavailable
        late = kind(
            f"Reply {reply.id!r} was not accepted within {_checked(timeout):g} s; "
            "run `voicedrift doctor`, and submit it again under the same id."
        )
        return start(work, timeout, late)

    def _checking(
        self, reply: Submission, timeout: float, recovery: Recovery = Recovery.WITHIN_TIMEOUT
    ) -> Call:
        late = _no_answer(f"Reply {reply.id!r} got no verdict", timeout)
        return start(lambda end, gone: self._verdict(reply, end, recovery, gone), timeout, late)

    def _enqueue(self, reply: Submission) -> None:
        if not self._url:
            _embedded().accept(reply)  # A memory broker dies with the process.
            if _embedded().exiting():
                return  # The next process's sweep scores it.
        # It is safe once the inbox has it, so the caller need not wait for Celery.
        wake = self._put([reply], Ticket.issue(0))
        in_thread(_soon, wake) if self._url else wake()

    def _verdict(self, reply: Submission, end: float, recovery: Recovery, gone: Event) -> object:
        """Its verdict or, if it is unfinished, its preview. None if time ran out."""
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
    ) -> Sequence[Any]:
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


def _no_answer(what: str, timeout: float) -> VerdictTimeout:
    return VerdictTimeout(
        f"{what} within {_checked(timeout):g} s; "
        "run `voicedrift doctor` to see whether the broker and a live worker are up."
    )


def _checked(timeout: float) -> float:
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86400:
        raise InvalidInput("`timeout` must be more than 0 and at most 86,400 seconds.")
    return timeout


def _text_of(chunk: object) -> str:
    if chunk is not None and not isinstance(chunk, str):
        raise InvalidInput(f"A chunk is a {type(chunk).__name__}; pass the text of each.")
    return chunk or ""


def _embedded() -> Any:
    from voicedrift.workers import embedded

    return embedded


@cache
def _app(broker_url: str) -> Celery:
    return create_app(broker_url)


if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(after_in_child=_app.cache_clear)
