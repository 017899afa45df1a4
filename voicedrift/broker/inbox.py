"""Where a reply waits until the database has it, and where its caller waits for the answer.

A Celery message carries only the ticket. Redis forgets a message the moment a worker pops it, so a
worker killed just then would lose the reply; and Flower shows whatever a task takes or returns.

A ticket that nobody waits for gets no task of its own while the workers are behind. It joins the
backlog, which one task at a time works off, so that a caller who does wait never queues behind it.
"""

import json
import queue
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import cache
from threading import Event
from typing import Annotated, NamedTuple, Protocol, cast

from pydantic import Field, TypeAdapter

from voicedrift.broker.app import SOCKET_TIMEOUT, reaching, standard_url
from voicedrift.errors import Overloaded, VoicedriftError, from_code
from voicedrift.schemas import Preview, Verdict, new_id
from voicedrift.settings import settings

#: None means "another task is on it: ask again".
Answer = Verdict | Preview | VoicedriftError | None
_MODEL = TypeAdapter[Answer](Annotated[Verdict | Preview, Field(union_mode="left_to_right")])

#: The workers are behind once the inbox holds this many tickets.
_BEHIND = 16


class Recovery(Enum):
    """What a ticket asks of a recovery."""

    UNHURRIED = "0"
    WITHIN_TIMEOUT = "1"
    GIVE_UP = "2"


class Ticket(NamedTuple):
    """What a ticket's text says."""

    issued: int
    #: Seconds that the caller waits for an answer; 0 when nobody does.
    timeout: float
    recovery: Recovery
    #: Where the answer goes. All the tickets of one call share it.
    caller: str

    @staticmethod
    def issue(timeout: float, recovery: Recovery = Recovery.UNHURRIED, caller: str = "") -> str:
        return f"{int(time.time())}:{timeout:.3f}:{recovery.value}:{caller or new_id()}"

    @classmethod
    def read(cls, ticket: str) -> "Ticket":
        issued, timeout, recovery, caller = ticket.split(":")
        return cls(int(issued), float(timeout), Recovery(recovery), caller)

    @property
    def seconds_to_recover(self) -> float | None:
        if self.recovery is Recovery.UNHURRIED:
            return None
        return self.timeout if self.recovery is Recovery.WITHIN_TIMEOUT else 0


class Place(Enum):
    OWN_TASK = 0
    FIRST_IN_BACKLOG = 1
    IN_BACKLOG = 2


class Inbox(Protocol):
    def put(self, ticket: str, submissions: bytes) -> Place:
        """`submissions` are JSON Lines. Raises Overloaded when the inbox is full."""

    def wait(self, ticket: str, seconds: float, gone: Event) -> Sequence[Answer]:
        """Raises TimeoutError, and may do so early once the caller is `gone`."""

    def read(self, tickets: Sequence[str]) -> list[bytes | None]: ...

    def answer(self, answers: Mapping[str, Sequence[Answer]], *, keep: bool = False) -> None:
        """Tell the callers, unless a list is empty, and remove the tickets."""

    def take_backlog(self, count: int) -> tuple[list[str], bool]:
        """Its oldest tickets, and whether more are left. They stay in the inbox."""

    def backlog(self) -> int: ...

    def tickets(self) -> list[str]: ...


def _limits(ticket: str) -> tuple[int, int]:
    """From how many held tickets this one is refused, and from how many it joins the backlog."""
    most = settings().max_backlog
    read = Ticket.read(ticket)
    if read.recovery is Recovery.GIVE_UP:  # Its call has been let in, and has a ticket there.
        most *= 2
    return most, most if read.timeout else _BEHIND


class RedisInbox:
    _KEY, _BACKLOG = "voicedrift:inbox", "voicedrift:backlog"
    _PUT = """
        local ticket, submissions, most, behind = unpack(ARGV)
        local held = redis.call('HLEN', KEYS[1])
        if held >= tonumber(most) then return -1 end
        redis.call('HSET', KEYS[1], ticket, submissions)
        if held < tonumber(behind) then return 0 end
        return math.min(redis.call('RPUSH', KEYS[2], ticket), 2)
    """

    def __init__(self, url: str) -> None:
        from redis import ConnectionPool, Redis
        from redis.backoff import NoBackoff
        from redis.connection import parse_url
        from redis.retry import Retry

        from voicedrift.broker.connections import Replica, connection_class

        self._url = url
        pool = ConnectionPool(
            **parse_url(standard_url(url)) | {"connection_class": connection_class(url)},
            socket_timeout=SOCKET_TIMEOUT,
            socket_connect_timeout=SOCKET_TIMEOUT,
            retry=Retry(NoBackoff(), 1, (Replica,)),
            max_connections=1024,
        )
        self._redis = Redis(connection_pool=pool)
        self._put = self._redis.register_script(self._PUT)

    def put(self, ticket: str, submissions: bytes) -> Place:
        most, behind = _limits(ticket)
        with reaching(self._url):
            place = self._put([self._KEY, self._BACKLOG], [ticket, submissions, most, behind])
        if place < 0:
            raise Overloaded.backlog(most)
        return Place(place)

    def wait(self, ticket: str, seconds: float, gone: Event) -> Sequence[Answer]:
        deadline, key = time.monotonic() + seconds, f"{self._KEY}:{Ticket.read(ticket).caller}"
        with reaching(self._url):
            # Redis reads a timeout that rounds to 0 ms as "for ever".
            while (left := deadline - time.monotonic()) > 0.002 and not gone.is_set():
                popped = self._redis.blpop([key], min(left, SOCKET_TIMEOUT / 2))
                if popped:
                    return list(map(_decode, cast(bytes, popped[1]).split(b"\n")))
        raise TimeoutError

    def read(self, tickets: Sequence[str]) -> list[bytes | None]:
        with reaching(self._url):
            return cast(list[bytes | None], self._redis.hmget(self._KEY, tickets))

    def answer(self, answers: Mapping[str, Sequence[Answer]], *, keep: bool = False) -> None:
        with reaching(self._url), self._redis.pipeline() as pipeline:
            for ticket, own in answers.items():
                if own and Ticket.read(ticket).timeout:
                    key = f"{self._KEY}:{Ticket.read(ticket).caller}"
                    pipeline.rpush(key, "\n".join(map(_encode, own)))
                    pipeline.expire(key, 30)
            if answers and not keep:
                pipeline.hdel(self._KEY, *answers)
            pipeline.execute()

    def take_backlog(self, count: int) -> tuple[list[str], bool]:
        with reaching(self._url), self._redis.pipeline() as pipeline:
            pipeline.lrange(self._BACKLOG, 0, count - 1)
            pipeline.ltrim(self._BACKLOG, count, -1)
            pipeline.llen(self._BACKLOG)
            taken, _, left = pipeline.execute()
        return [ticket.decode() for ticket in taken], left > 0

    def backlog(self) -> int:
        with reaching(self._url):
            return self._redis.llen(self._BACKLOG)

    def tickets(self) -> list[str]:
        with reaching(self._url):
            return [key.decode() for key in self._redis.hkeys(self._KEY) if isinstance(key, bytes)]


def _encode(answer: Answer) -> str:
    if isinstance(answer, Verdict | Preview):
        return answer.model_dump_json()
    return json.dumps([answer.code, str(answer)] if answer else None)


def _decode(encoded: bytes) -> Answer:
    if encoded.startswith(b"{"):
        return _MODEL.validate_json(encoded)
    answer = json.loads(encoded)
    return from_code(*answer) if answer else None


class MemoryInbox:
    def __init__(self) -> None:
        self._submissions: dict[str, bytes] = {}
        self._answers: dict[str, queue.SimpleQueue[Sequence[Answer]]] = {}
        self._backlog: deque[str] = deque()
        self._lock = threading.Lock()

    def put(self, ticket: str, submissions: bytes) -> Place:
        most, behind = _limits(ticket)
        if (held := len(self._submissions)) >= most:
            raise Overloaded.backlog(most)
        self._submissions[ticket] = submissions
        if Ticket.read(ticket).timeout:
            # Looked up now: gevent may have replaced the class since this module was imported.
            self._answers[Ticket.read(ticket).caller] = queue.SimpleQueue()
        elif held >= behind:
            with self._lock:
                self._backlog.append(ticket)
                return Place(min(len(self._backlog), 2))
        return Place.OWN_TASK

    def wait(self, ticket: str, seconds: float, gone: Event) -> Sequence[Answer]:
        try:
            return self._answers[Ticket.read(ticket).caller].get(timeout=max(seconds, 0))
        except queue.Empty:
            raise TimeoutError from None
        finally:
            del self._answers[Ticket.read(ticket).caller]

    def read(self, tickets: Sequence[str]) -> list[bytes | None]:
        return [self._submissions.get(ticket) for ticket in tickets]

    def answer(self, answers: Mapping[str, Sequence[Answer]], *, keep: bool = False) -> None:
        for ticket, own in answers.items():
            if not keep:
                self._submissions.pop(ticket, None)
            if own:
                with suppress(KeyError):
                    self._answers[Ticket.read(ticket).caller].put(own)

    def take_backlog(self, count: int) -> tuple[list[str], bool]:
        with self._lock:
            taken = [self._backlog.popleft() for _ in range(min(count, len(self._backlog)))]
            return taken, bool(self._backlog)

    def backlog(self) -> int:
        return len(self._backlog)

    def tickets(self) -> list[str]:
        return list(self._submissions)


_MEMORY = MemoryInbox()


@cache
def inbox_at(broker_url: str | None) -> Inbox:
    return RedisInbox(broker_url) if broker_url else _MEMORY
