"""score ─┬─ in voice ─ verdict
├─ warn, block ─ verdict ─────────────── webhook
└─ auto_recover ─ recover ─ verdict ──── webhook
"""

import threading
import time
from collections import Counter
from contextlib import suppress

from celery import chain
from pydantic import ValidationError

from voicedrift.broker.inbox import Ticket, inbox_at
from voicedrift.broker.queues import LIVE, LLM
from voicedrift.broker.sending import about, send_backlog_task
from voicedrift.coordination.batching import FULL_BATCH, Batcher
from voicedrift.errors import DatabaseUnavailable, IdConflict, VoicedriftError
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import previews, scoring
from voicedrift.replies import service as reply_service
from voicedrift.replies.scoring import Request, Scored
from voicedrift.schemas import Preview, Submission, Verdict
from voicedrift.settings import settings
from voicedrift.tasks.app import app, log, task
from voicedrift.tasks.webhooks import deliver_webhooks

inbox = inbox_at(settings().broker_url)

#: What became of each reply of one ticket.
Results = list[tuple[Submission, Scored]]

# Small, and one at a time in a process, so that a caller who waits is never far behind.
_BACKLOG_TICKETS = 64
_backlog_turn = threading.Lock()
# Full tickets gain nothing from sharing a batch. While one is being stored, another is scored.
_batch_turns = threading.Semaphore(2)


@task(LIVE)
def score_reply(ticket: str | None = None, size: int = 1, *, stored: str | None = None) -> str:
    """Scores a ticket's `size` replies, a `stored` reply, or else the next of the backlog."""
    results = reply_service.retry(stored) if stored else _from_inbox(ticket, size)
    for reply, scored in results:
        if scored.to_recover:
            recover = recover_reply.si(reply.id, ticket if len(results) == 1 else None)
            recover.set(argsrepr=about(reply.persona, reply.id))
            chain(recover, deliver_webhooks.si(), app=app).delay()
        elif scored.to_deliver:
            deliver_webhooks.delay()
    return _summary([scored for _, scored in results])


@task(LLM)
def recover_reply(reply_id: str, ticket: str | None = None) -> str:
    verdict = recovery_service.recover(reply_id)
    if ticket:
        inbox.answer({ticket: [verdict]})
    return _summary([Scored(verdict)])


@task(LIVE)
def preview_reply(ticket: str) -> str:
    """Says whether the start of a streaming reply may be shown."""
    answer = _preview_together(ticket)
    if isinstance(answer, VoicedriftError):
        raise answer
    return answer.voice if answer else "done before"


def _preview(tickets: list[str]) -> list[Preview | VoicedriftError | None]:
    found = submissions(tickets)
    answers = dict(zip(found, previews.preview([own[0] for own in found.values()]), strict=True))
    inbox.answer({ticket: [answer] for ticket, answer in answers.items()})
    return [answers.get(ticket) for ticket in tickets]


_preview_together = Batcher(_preview)


def _from_inbox(ticket: str | None, size: int) -> Results:
    if ticket and size >= FULL_BATCH and settings().embedder == "local":
        with _batch_turns:
            return _score([ticket])[0]
    if ticket:
        return _score_together(ticket)
    with _backlog_turn:
        tickets, more = inbox.take_backlog(_BACKLOG_TICKETS)
        if more:
            send_backlog_task(app)  # First, so that another worker can take it meanwhile.
        return [each for results in _score(tickets) for each in results]


def submissions(tickets: list[str]) -> dict[str, list[Submission]]:
    """By ticket. One that cannot be read stays in the inbox, for a worker that can."""
    found = {ticket: raw for ticket, raw in zip(tickets, inbox.read(tickets), strict=True) if raw}
    read = {}
    for ticket, raw in found.items():
        with suppress(ValidationError):  # Its message would quote the reply.
            read[ticket] = list(map(Submission.model_validate_json, raw.split(b"\n")))
    if len(read) < len(found):
        log.warning("A waiting reply cannot be read; give workers and clients the same version.")
    return read


def _score(tickets: list[str]) -> list[Results]:
    """Scores the tickets' replies in one batch, and answers the callers who wait."""
    found = submissions(tickets) if tickets else {}
    requests = [
        Request(reply, Ticket.read(ticket).seconds_to_recover)
        for ticket, replies in found.items()
        for reply in replies
    ]
    scored = iter(_with_database(requests, found) if requests else ())
    results = {key: [(reply, next(scored)) for reply in replies] for key, replies in found.items()}
    unheard = (each for key in found if not Ticket.read(key).timeout for each in results[key])
    reply_service.keep_conflicts([r for r, each in unheard if isinstance(each.answer, IdConflict)])
    # A lone reply's caller waits on, for the recovery's own answer.
    waiting = [key for key, own in results.items() if len(own) == 1 and own[0][1].to_recover]
    answers = {key: [each.answer for _, each in own] for key, own in results.items()}
    inbox.answer(answers | {key: [] for key in waiting})
    return [results.get(ticket, []) for ticket in tickets]


_score_together = Batcher(_score)


def _with_database(requests: list[Request], tickets: dict[str, list[Submission]]) -> list[Scored]:
    """While the database is down, callers hear so and their replies stay in the inbox."""
    pauses = [0.5, 0.1]
    while True:
        try:
            return scoring.score(requests)
        except DatabaseUnavailable as error:
            if not pauses:
                inbox.answer({key: [error] * len(own) for key, own in tickets.items()}, keep=True)
                raise
            time.sleep(pauses.pop())


def _summary(results: list[Scored]) -> str:
    """What Flower shows. A reply that got an error in place of a verdict fails its task."""
    for scored in results:
        if isinstance(scored.answer, VoicedriftError):
            raise scored.answer
    verdicts = [scored.answer for scored in results if isinstance(scored.answer, Verdict)]
    if len(verdicts) == len(results) == 1:
        return f"{verdicts[0].outcome}, score {verdicts[0].score:.2f}"
    counts = Counter[str](verdict.outcome for verdict in verdicts)
    counts["recovering"] = len(results) - len(verdicts)
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "done before"
