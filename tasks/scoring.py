"""score ─┬─ in voice ─ verdict
├─ warn, block ─ verdict ─────────────── webhook
└─ auto_recover ─ recover ─ verdict ──── webhook
"""

import time
from contextlib import suppress

from pydantic import ValidationError

from voicedrift.broker.inbox import Answer, Ticket, inbox_at
from voicedrift.broker.queues import LIVE, LLM
from voicedrift.broker.sending import about
from voicedrift.errors import DatabaseUnavailable, IdConflict, VoicedriftError
from voicedrift.schemas import Submission
from voicedrift.services.coalescing import Coalescer
from voicedrift.services.live import recovery, replies, scoring
from voicedrift.settings import settings
from voicedrift.tasks import webhooks
from voicedrift.tasks.app import log, task

inbox = inbox_at(settings().broker_url)


@task(LIVE)
def score_reply(ticket: str) -> str:
    return _score_together(ticket)


@task(LIVE)
def retry_reply(reply_id: str) -> str:
    """For a reply that the database holds without a verdict."""
    scored = replies.retry(reply_id)
    if scored.to_recover:
        recover_reply.delay(reply_id)
    webhooks.wake(scored.endpoints)
    return _in_brief(scored.answer)


@task(LLM)
def recover_reply(reply_id: str, ticket: str | None = None) -> str:
    scored = recovery.recover(reply_id)
    if ticket:
        inbox.answer({ticket: scored.answer})
    webhooks.wake(scored.endpoints)
    return _in_brief(scored.answer)


def submissions(tickets: list[str]) -> dict[str, Submission]:
    """By ticket. One that cannot be read stays in the inbox, for a worker that can."""
    found = {ticket: raw for ticket, raw in zip(tickets, inbox.read(tickets), strict=True) if raw}
    read = {}
    for ticket, raw in found.items():
        with suppress(ValidationError):  # Its message would quote the reply.
            read[ticket] = Submission.model_validate_json(raw)
    if len(read) < len(found):
        log.warning("A waiting reply cannot be read; give workers and clients the same version.")
    return read


def _score(tickets: list[str]) -> list[str]:
    requests = {
        ticket: scoring.Request(reply, _time_to_recover(ticket))
        for ticket, reply in submissions(tickets).items()
    }
    results = _with_database(requests) if requests else {}
    unheard = [
        ticket for ticket, scored in results.items() if isinstance(scored.answer, IdConflict)
    ]
    replies.keep_clashes([requests[t].reply for t in unheard if not Ticket.read(t).patience])
    inbox.answer({t: scored.answer for t, scored in results.items() if not scored.to_recover})
    for ticket, scored in results.items():
        if scored.to_recover:
            reply = requests[ticket].reply
            inbox.remove([ticket])
            recover_reply.apply_async((reply.id, ticket), argsrepr=about(reply.persona, reply.id))
        webhooks.wake(scored.endpoints)
    return [_in_brief(results[t].answer) if t in results else "already answered" for t in tickets]


_score_together = Coalescer(_score)


def _with_database(requests: dict[str, scoring.Request]) -> dict[str, scoring.Scored]:
    """While the database is down, callers hear so and their replies stay in the inbox."""
    pauses = [0.5, 0.1]
    while True:
        try:
            return dict(zip(requests, scoring.score(list(requests.values())), strict=True))
        except DatabaseUnavailable as error:
            if not pauses:
                inbox.answer(dict.fromkeys(requests, error), remove=False)
                raise
            time.sleep(pauses.pop())


def _time_to_recover(ticket: str) -> float | None:
    """A little less than the caller waits, so that the draft's verdict still reaches them."""
    waiting = Ticket.read(ticket)
    return waiting.patience * 0.9 - 0.15 if waiting.hurry else None


def _in_brief(answer: Answer) -> str:
    if isinstance(answer, VoicedriftError):
        log.warning("%s", answer)
        return f"no verdict: {answer.code}"
    return f"{answer.outcome}, score {answer.score:.2f}" if answer else "waiting for its recovery"
