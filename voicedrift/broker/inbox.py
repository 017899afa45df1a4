"""Where a reply waits until the database has it, and where its caller waits for the answer.

A Celery message carries only the ticket. Redis forgets a message the moment a worker pops it, so a
worker killed just then would lose the reply; and Flower shows whatever a task takes or returns.
"""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from threading import Event
from typing import NamedTuple, Protocol

from voicedrift.broker.app import SOCKET_TIMEOUT, reaching
from voicedrift.errors import Overloaded, VoicedriftError, from_code
from voicedrift.schemas import Verdict, new_id
from voicedrift.settings import settings

#: A verdict, a failure, or None for "another task is on it: ask again".
Answer = Verdict | VoicedriftError | None


class Ticket(NamedTuple):
    """What a ticket's text says."""

    issued: int
    #: Seconds that the caller waits for an answer; 0 when nobody does.
    patience: float
    #: Whether a recovery must fit into that time.
    hurry: bool

    @staticmethod
    def issue(patience: float, hurry: bool = False) -> str:
        return f"{int(time.time())}:{patience:.3f}:{hurry:d}:{new_id()}"

    @classmethod
    def read(cls, ticket: str) -> "Ticket":
        issued, patience, hurry, _ = ticket.split(":")
        return cls(int(issued), float(patience), hurry == "1")


class Inbox(Protocol):
    def put(self, ticket: str, submission: str) -> None:
        """Raises Overloaded when the backlog is full."""

    def wait(self, ticket: str, seconds: float, gone: Event) -> Answer:
        """Raises TimeoutError, and may do so early once the caller is `gone`."""

    def read(self, tickets: Sequence[str]) -> list[bytes | str | None]: ...

    def answer(self, answers: Mapping[str, Answer], *, remove: bool = True) -> None: ...

    def remove(self, tickets: Sequence[str]) -> None: ...

    def tickets(self) -> list[str]: ...


class RedisInbox:
    _KEY = "voicedrift:inbox"

    def __init__(self, url: str) -> None:
        from redis import Redis
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        self._url = url
        self._redis = Redis.from_url(
            url,
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=SOCKET_TIMEOUT,
            retry=Retry(NoBackoff(), 0),
            max_connections=1024,
        )
        self._put_if_room = self._redis.register_script(
            "if redis.call('HLEN', KEYS[1]) >= tonumber(ARGV[3]) then return -1 end "
            "return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])"
        )

    def put(self, ticket: str, submission: str) -> None:
        with reaching(self._url):
            if self._put_if_room([self._KEY], [ticket, submission, settings().max_backlog]) < 0:
                raise Overloaded.backlog(settings().max_backlog)

    def wait(self, ticket: str, seconds: float, gone: Event) -> Answer:
        deadline = time.monotonic() + seconds
        with reaching(self._url):
            # Redis reads a timeout that rounds to 0 ms as "for ever".
            while (left := deadline - time.monotonic()) > 0.002 and not gone.is_set():
                popped = self._redis.blpop([f"{self._KEY}:{ticket}"], min(left, SOCKET_TIMEOUT / 2))
                if popped:
                    return _decode(popped[1])
        raise TimeoutError

    def read(self, tickets: Sequence[str]) -> list[bytes | str | None]:
        with reaching(self._url):
            return list(self._redis.hmget(self._KEY, tickets))

    def answer(self, answers: Mapping[str, Answer], *, remove: bool = True) -> None:
        with reaching(self._url), self._redis.pipeline() as pipeline:
            for ticket, answer in answers.items():
                if Ticket.read(ticket).patience:
                    key = f"{self._KEY}:{ticket}"
                    pipeline.rpush(key, _encode(answer))
                    pipeline.expire(key, 30)
            if remove and answers:
                pipeline.hdel(self._KEY, *answers)
            pipeline.execute()

    def remove(self, tickets: Sequence[str]) -> None:
        with reaching(self._url):
            self._redis.hdel(self._KEY, *tickets)

    def tickets(self) -> list[str]:
        with reaching(self._url):
            return [key.decode() for key in self._redis.hkeys(self._KEY) if isinstance(key, bytes)]


def _encode(answer: Answer) -> str:
    if isinstance(answer, Verdict):
        return answer.model_dump_json()
    return json.dumps([answer.code, str(answer)] if answer else None)


def _decode(encoded: bytes | str) -> Answer:
    answer = json.loads(encoded)
    if isinstance(answer, dict):
        return Verdict.model_validate(answer)
    return from_code(*answer) if answer else None


class MemoryInbox:
    def __init__(self) -> None:
        self._submissions: dict[str, str] = {}
        self._answers: dict[str, SimpleQueue[Answer]] = {}

    def put(self, ticket: str, submission: str) -> None:
        if len(self._submissions) >= settings().max_backlog:
            raise Overloaded.backlog(settings().max_backlog)
        self._submissions[ticket] = submission
        if Ticket.read(ticket).patience:
            self._answers[ticket] = SimpleQueue()

    def wait(self, ticket: str, seconds: float, gone: Event) -> Answer:
        try:
            return self._answers[ticket].get(timeout=max(seconds, 0))
        except Empty:
            raise TimeoutError from None
        finally:
            del self._answers[ticket]

    def read(self, tickets: Sequence[str]) -> list[bytes | str | None]:
        return [self._submissions.get(ticket) for ticket in tickets]

    def answer(self, answers: Mapping[str, Answer], *, remove: bool = True) -> None:
        if remove:
            self.remove(list(answers))
        for ticket, answer in answers.items():
            with suppress(KeyError):
                self._answers[ticket].put(answer)

    def remove(self, tickets: Sequence[str]) -> None:
        for ticket in tickets:
            self._submissions.pop(ticket, None)

    def tickets(self) -> list[str]:
        return list(self._submissions)


_MEMORY = MemoryInbox()


@cache
def inbox_at(broker_url: str | None) -> Inbox:
    return RedisInbox(broker_url) if broker_url else _MEMORY
