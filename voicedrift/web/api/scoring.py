"""Scoring replies and polling their verdicts: all that a scoring key may do."""

import asyncio
import re
import time
from functools import cache
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field
from starlette.background import BackgroundTask

from voicedrift import limits
from voicedrift.broker.inbox import Ticket
from voicedrift.broker.sending import or_leave_to_sweep, put
from voicedrift.client import Client
from voicedrift.errors import DriftBlocked, InvalidInput, VoicedriftError, WorkFailed
from voicedrift.personas import queries as persona_queries
from voicedrift.replies import queries as reply_queries
from voicedrift.replies import service as reply_service
from voicedrift.replies.queries import Undecided
from voicedrift.schemas import ReplyBody, Submission, Verdict
from voicedrift.settings import settings
from voicedrift.tasks.app import app
from voicedrift.text import without_quotes
from voicedrift.web.api import access
from voicedrift.web.api.failures import Failure, Problem, answer, refusal
from voicedrift.web.api.inputs import PathId

router = access.router_for(access.ScoreKey, "scoring")
polling_router = access.router_for(access.AnyKey, "scoring")

# A task's share of a batch, and how many go at once: few enough to leave room for other callers.
_TASK_REPLIES, _TASKS, _RECOVERIES = 125, 3, 64
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_client = cache(Client)

Wait = Annotated[bool, Field(description="False answers 202 once the database has it.")]
Timeout = Annotated[float, Field(gt=0, le=300, description="Seconds to wait, recovery included.")]


class OneReply(ReplyBody):
    wait: Wait = True
    timeout: Timeout = 10


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    replies: list[ReplyBody] = Field(min_length=1, max_length=limits.BATCH_REPLIES, fail_fast=True)
    wait: Wait = True
    timeout: Timeout = 60


class Accepted(BaseModel):
    id: str


class AcceptedBatch(BaseModel):
    ids: list[str]


class Result(BaseModel):
    """What the reply would have got on its own: a status, and a verdict or an error."""

    id: str
    status: int
    verdict: Verdict | None = None
    error: Problem | None = None


class Results(BaseModel):
    results: list[Result] = Field(description="In the order sent.")


@router.post(
    "/personas/{name}/replies",
    response_model=Verdict,
    responses={
        202: {"model": Accepted, "description": "Stored. Poll the `Location` header's path."},
        409: {"model": Failure, "description": "Blocked. `details` is the verdict, with no text."},
    },
)
async def score_reply(name: PathId, body: OneReply, request: Request) -> Response:
    """Score a reply under its persona's contract. Send the verdict's `text` to the user."""
    reply = _submission(name, body, request)
    if not body.wait:
        response = await _accept([reply], Accepted(id=reply.id))
        response.headers["Location"] = f"/v1/replies/{quote(reply.id, safe='')}"
        return response
    result = await _score(reply, body.timeout)
    return answer(result.status, result.verdict or Failure(error=result.error))


@router.post(
    "/personas/{name}/replies/batch",
    response_model=Results,
    responses={202: {"model": AcceptedBatch, "description": "All are stored."}},
)
async def score_batch(name: PathId, body: Batch, request: Request) -> Response:
    """Score many replies of one persona. One that is blocked or fails does not fail the rest."""
    batch = [_submission(name, reply, request) for reply in body.replies]
    if not body.wait:
        return await _accept(batch, AcceptedBatch(ids=[reply.id for reply in batch]))
    await run_in_threadpool(persona_queries.require_fingerprint, name)
    tasks, recoveries = asyncio.Semaphore(_TASKS), asyncio.Semaphore(_RECOVERIES)
    deadline = time.monotonic() + body.timeout

    def left() -> float:
        return max(deadline - time.monotonic(), 0.001)

    async def recovered(reply: Submission) -> Result:
        async with recoveries:
            return await _score(reply, left())

    async def in_one_task(replies: list[Submission]) -> list[Result]:
        async with tasks:
            answers = await _client().first_answers(replies, 0.8 * left())
        pairs = list(zip(replies, answers, strict=True))
        later = iter(await asyncio.gather(*(recovered(reply) for reply, got in pairs if not got)))
        return [_result(reply, got) if got else next(later) for reply, got in pairs]

    parts = await asyncio.gather(*map(in_one_task, _parts(batch)))
    return answer(200, Results(results=[result for part in parts for result in part]))


@polling_router.get(
    "/replies/{id:text}",
    response_model=Verdict,
    responses={202: {"model": Undecided, "description": "No verdict yet; ask again."}},
)
def read_verdict(id: PathId, key: access.Caller) -> Response:
    """A reply's verdict. A `score` or `chat` key reads only its own, with no text or quotes."""
    reads_all = key.scope in access.ReviewKey.scopes
    found = reply_queries.find(id, None if reads_all else key.id, key.reach)
    if isinstance(found, Undecided):
        if found.state == "failed":
            return refusal(WorkFailed(found.error), **found.model_dump())
        return answer(202, found)
    if not reads_all:
        found.text, found.reasons = None, without_quotes(found.reasons)
    return answer(200, found)


def _submission(persona: str, body: ReplyBody, request: Request) -> Submission:
    fields = {name: getattr(body, name) for name in ReplyBody.model_fields}
    key = request.state.key
    if body.id and key.reach.limited:
        _require_own_id(persona, body.id)
    return Submission.of(persona, **fields, sender=key.id)


def _require_own_id(persona: str, reply_id: str) -> None:
    """All personas share the ids, so with any other a customer could find or take another's."""
    if not (reply_id.startswith(f"{persona}/") or _UUID.fullmatch(reply_id)):
        raise InvalidInput(
            f"With a key that is limited to personas, a reply's `id` must be a UUID or start with "
            f"{persona + '/'!r}, so that it cannot meet another customer's."
        )


async def _score(reply: Submission, timeout: float) -> Result:
    fields: dict[str, Any] = vars(reply)
    try:
        return _result(reply, await _client().acheck(**fields, timeout=timeout))
    except VoicedriftError as error:
        return _result(reply, error)


def _result(reply: Submission, verdict: Verdict | VoicedriftError) -> Result:
    if isinstance(verdict, VoicedriftError):
        return Result(id=reply.id, status=verdict.status, error=Problem.of(verdict, id=reply.id))
    if verdict.outcome != "blocked":
        return Result(id=reply.id, status=200, verdict=verdict)
    blocked = Problem.of(DriftBlocked.of(verdict), **verdict.model_dump())
    return Result(id=reply.id, status=409, error=blocked)


async def _accept(batch: list[Submission], receipt: BaseModel) -> Response:
    await run_in_threadpool(reply_service.accept, batch)
    response = answer(202, receipt)
    response.background = BackgroundTask(_wake_workers, batch)
    return response


def _wake_workers(batch: list[Submission]) -> None:
    with or_leave_to_sweep():
        for part in _parts(batch):
            put(app, settings().broker_url, part, Ticket.issue(0))()


def _parts(batch: list[Submission]) -> list[list[Submission]]:
    return [batch[first : first + _TASK_REPLIES] for first in range(0, len(batch), _TASK_REPLIES)]
