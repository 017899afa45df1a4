"""Uploading a log, following its run, and reading its report."""

from contextlib import ExitStack

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, StreamingResponse

from voicedrift.chatlogs import Log, open_log
from voicedrift.errors import InvalidInput, VoicedriftError
from voicedrift.models import ApiKey
from voicedrift.models.pagination import Paging
from voicedrift.personas import queries as persona_queries
from voicedrift.runs import queries as run_queries
from voicedrift.runs.sources import Options
from voicedrift.schemas import Id, parse
from voicedrift.text import storable
from voicedrift.web import report
from voicedrift.web.api import uploads
from voicedrift.web.api.access import Caller
from voicedrift.web.dashboard.forms import Form, Sent
from voicedrift.web.dashboard.rendering import page, refreshing
from voicedrift.web.dashboard.routing import POLICY, UploadPage, go_to

router = APIRouter(route_class=UploadPage)

_RUNS = 10


@router.get("/logs")
def logs(request: Request, key: Caller, cursor: str | None = None) -> Response:
    return _list(request, key, Sent(), cursor)


@router.post("/logs")
async def upload(request: Request, key: Caller, sent: Form) -> Response:
    persona, speaker = sent["persona"] or None, sent["speaker"].strip()
    try:
        speakers = {speaker: persona} if speaker and persona else {}
        options = parse(Options, {"persona": persona, "speakers": speakers})
        with ExitStack() as held:
            held.enter_context(uploads.place())
            log = held.enter_context(await run_in_threadpool(_open, sent))
            name = storable(sent.file_name("log"))
            run_id = await uploads.start(name, log, options, key.reach, held.pop_all())
    except VoicedriftError as error:
        return await run_in_threadpool(_list, request, key, sent, None, error)
    return go_to(f"/logs/{run_id}")


def _open(sent: Sent) -> Log:
    if not sent.file_name("log"):
        raise InvalidInput("Choose a file to upload.")
    with sent.file("log") as path:
        return open_log(path, **sent.log_options())


def _list(
    request: Request,
    key: ApiKey,
    sent: Sent,
    cursor: str | None,
    problem: VoicedriftError | None = None,
) -> Response:
    found = run_queries.listed(Paging(cursor=cursor, limit=_RUNS), key.reach)
    names = persona_queries.names(key.reach)
    return page(request, "logs.html", problem, found=found, cursor=cursor, names=names, sent=sent)


@router.get("/logs/{id}")
def run(request: Request, key: Caller, id: Id) -> Response:
    found = run_queries.status(id, key.reach)
    return refreshing(page(request, "run.html", run=found), found.finished_at is None)


@router.get("/logs/{id}/report")
def read_report(key: Caller, id: Id) -> Response:
    # The report is one file, so its style is inline.
    policy = POLICY.replace("style-src 'self'", "style-src 'unsafe-inline'")
    html = report.render(run_queries.status(id, key.reach).id)
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@router.get("/logs/{id}/csv")
def download_verdicts(key: Caller, id: Id) -> Response:
    rows = run_queries.as_csv(run_queries.status(id, key.reach).id)
    headers = {"Content-Disposition": f'attachment; filename="run-{id}.csv"'}
    return StreamingResponse(rows, headers=headers, media_type="text/csv")
