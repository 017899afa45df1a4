"""Rescoring runs: upload a log or take stored traffic, follow the run, download its results."""

from contextlib import ExitStack
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import BaseModel, ConfigDict, Field

from voicedrift.models.pagination import Page, Paging
from voicedrift.runs import comparison
from voicedrift.runs import queries as run_queries
from voicedrift.runs.comparison import Comparison
from voicedrift.runs.queries import RunStatus
from voicedrift.runs.sources import Options, StoredTraffic
from voicedrift.schemas import Id, Moment, Scoring, parse
from voicedrift.settings import Threshold
from voicedrift.web import report
from voicedrift.web.api import access, uploads
from voicedrift.web.api.inputs import PathId

router = access.router_for(access.ReviewKey, "runs")

Pairs = list[Annotated[Id, Field(pattern="=")]]
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv", "html": "text/html"}


class Upload(BaseModel):
    """The options of `voicedrift rescore`."""

    model_config = ConfigDict(extra="forbid")

    name: Id = Field("upload", description="The file's name, shown as the run's source.")
    persona: Id | None = Field(None, description="For replies that name no persona of their own.")
    version: int | None = Field(None, ge=1, description="That persona's fingerprint version.")
    threshold: Threshold | None = None
    scoring: Scoring | None = None
    speaker: Pairs = Field([], description="`SPEAKER=PERSONA`, or `SPEAKER=` to leave them out.")
    column: Pairs = Field([], description="`FIELD=NAME`, such as `text=answer`.")
    assistant: list[Id] = Field([], description="The speaker or role that is the assistant.")
    format: Id | None = Field(None, description="The log's format, if it is not recognised.")
    encoding: Id | None = Field(None, description="The log's encoding, if it is not recognised.")
    date_order: Literal["dmy", "mdy"] | None = None


class Download(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["jsonl", "csv", "html"] = "jsonl"


class Stored(Options):
    since: Moment | None = Field(None, description="Only replies received from then on.")


@router.post(
    "/runs",
    status_code=202,
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}
    },
)
async def rescore_log(
    upload: Annotated[Upload, Query()], request: Request, response: Response, key: access.Caller
) -> RunStatus:
    """Rescore the log file that is the body. Poll the `Location` header's path."""
    speakers = {speaker: persona or None for speaker, persona in _pairs(upload.speaker).items()}
    shared = upload.model_dump(include=set(Options.model_fields))
    options = parse(Options, shared | {"speakers": speakers})
    reading = upload.model_dump(include={"format", "encoding", "date_order"})
    reading |= {"columns": _pairs(upload.column), "assistants": upload.assistant}
    reading["by_name"] = bool(speakers)
    with ExitStack() as held:
        held.enter_context(uploads.place())
        log = held.enter_context(await uploads.receive(request, upload.name, **reading))
        run_id = await uploads.start(upload.name, log, options, key.reach, held.pop_all())
    return await _started(run_id, response)


@router.post("/runs/stored", status_code=202)
async def rescore_stored_traffic(body: Stored, response: Response, key: access.Caller) -> RunStatus:
    """Score the drafts of live replies again. Their verdicts stay as they are."""
    source = StoredTraffic(body.persona, body.since.timestamp() if body.since else 0, key.reach)
    with ExitStack() as held:
        held.enter_context(uploads.place())
        run_id = await uploads.start(source.format, source, body, key.reach, held.pop_all())
    return await _started(run_id, response)


@router.get("/runs")
def list_runs(paging: Annotated[Paging, Query()], key: access.Caller) -> Page[RunStatus]:
    return run_queries.listed(paging, key.reach)


@router.get("/runs/{id}")
def read_run(id: PathId, key: access.Caller) -> RunStatus:
    return run_queries.status(id, key.reach)


@router.get(
    "/runs/{id}/results",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(_MEDIA_TYPES.values(), _BINARY)}},
)
def download_results(
    id: PathId, key: access.Caller, wanted: Annotated[Download, Query()]
) -> Response:
    """A finished run's verdicts in the log's order, or with `html` its report."""
    run_queries.status(id, key.reach)
    format = wanted.format
    if format == "html":
        response: Response = HTMLResponse(report.render(id))
    else:
        content = run_queries.as_csv(id) if format == "csv" else run_queries.as_jsonl(id)
        response = StreamingResponse(content, media_type=_MEDIA_TYPES[format])
    response.headers["Content-Disposition"] = f'attachment; filename="run-{id}.{format}"'
    return response


@router.get("/runs/{id}/comparison/{other}")
def compare_runs(id: PathId, other: PathId, key: access.Caller) -> Comparison:
    """What changed from one finished run to another. Either may be `live`, the live verdicts."""
    for side in (id, other):
        if side != comparison.LIVE:
            run_queries.status(side, key.reach)
    return comparison.compare(id, other)


def _pairs(written: list[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in written)


async def _started(run_id: str, response: Response) -> RunStatus:
    response.headers["Location"] = f"/v1/runs/{run_id}"
    return await run_in_threadpool(run_queries.status, run_id)
