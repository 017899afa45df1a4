"""Scoring replies and polling their verdicts: all that a scoring key may do."""

import asyncio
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
from voicedrift.broker.sending import send
from voicedrift.client import Client
from voicedrift.errors import VoicedriftError, WorkFailed
from voicedrift.schemas import ReplyBody, Submission, Verdict
from voicedrift.services.live import replies
from voicedrift.services.live.replies import Undecided
from voicedrift.services.personas import catalog
from voicedrift.settings import settings
from voicedrift.tasks.app import app
from voicedrift.text import without_quotes
from voicedrift.web.api import access, waking
from voicedrift.web.api.failures import Failure, Problem, answer, refusal
from voicedrift.web.api.paths import PathId

router = access.router_for(access.AnyKey, "scoring")

# Enough of a batch to fill a worker's own batches, and few enough to leave room for other callers.
_AT_ONCE = 64
_client = cache(Client)

Wait = Annotated[bool, Field(description="False answers 202 once the database has it.")]
Timeout = Annotated[float, Field(gt=0, le=300, description="Seconds to wait, recovery included.")]


class OneReply(ReplyBody):
    wait: Wait = True
    timeout: Timeout = 10


class Batch(BaseModel):
    model_config = ConfigDict(extra="forbid")

    replies: list[ReplyBody] = Field(min_length=1, max_length=limits.BATCH_REPLIES)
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
async def score_reply(name: PathId, body: OneReply) -> Response:
    """Score a reply under its persona's contract. Send the verdict's `text` to the user."""
    reply = _submission(name, body)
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
async def score_batch(name: PathId, body: Batch) -> Response:
    """Score many replies of one persona. One that is blocked or fails does not fail the rest."""
    batch = [_submission(name, reply) for reply in body.replies]
    if not body.wait:
        return await _accept(batch, AcceptedBatch(ids=[reply.id for reply in batch]))
    await run_in_threadpool(catalog.require_fingerprint, name)
    room, deadline = asyncio.Semaphore(_AT_ONCE), time.monotonic() + body.timeout

    async def in_turn(reply: Submission) -> Result:
        async with room:
            return await _score(reply, max(deadline - time.monotonic(), 0.001))

    return answer(200, Results(results=await asyncio.gather(*map(in_turn, batch))))


@router.get(
    "/replies/{id:text}",
    response_model=Verdict,
    responses={202: {"model": Undecided, "description": "No verdict yet; ask again."}},
)
def read_verdict(id: PathId, request: Request) -> Response:
    """A reply's verdict. For a scoring key it has no `text`, and `reasons` quote none."""
    found = replies.find(id)
    if isinstance(found, Undecided):
        if found.state == "failed":
            return refusal(WorkFailed(found.error), **found.model_dump())
        return answer(202, found)
    if not request.state.is_admin:
        found.text, found.reasons = None, without_quotes(found.reasons)
    return answer(200, found)


def _submission(persona: str, body: ReplyBody) -> Submission:
    return Submission.of(persona, **{name: getattr(body, name) for name in ReplyBody.model_fields})


async def _score(reply: Submission, timeout: float) -> Result:
    fields: dict[str, Any] = vars(reply)
    try:
        verdict = await _client().acheck(**fields, timeout=timeout)
    except VoicedriftError as error:
        return Result(id=reply.id, status=error.status, error=Problem.of(error, id=reply.id))
    if verdict.outcome != "blocked":
        return Result(id=reply.id, status=200, verdict=verdict)
    message = (
        f"The reply scored {verdict.score:.2f}, over the threshold of {verdict.threshold:.2f} "
        f"for {verdict.persona!r}; do not send it."
    )
    blocked = Problem(code="drift_blocked", message=message, details=verdict.model_dump())
    return Result(id=reply.id, status=409, error=blocked)


async def _accept(batch: list[Submission], receipt: BaseModel) -> Response:
    await run_in_threadpool(replies.accept, batch)
    response = answer(202, receipt)
    response.background = BackgroundTask(_wake_workers, batch)
    return response


def _wake_workers(batch: list[Submission]) -> None:
    with waking.or_leave_to_sweep():
        for reply in batch:
            send(app, settings().broker_url, reply, Ticket.issue(0))
