"""What would happen if: a reply tried out, or another threshold. Neither stores a verdict."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from voicedrift.errors import VoicedriftError
from voicedrift.models.database import reading
from voicedrift.personas import measurement
from voicedrift.personas.contracts import Snapshot, snapshot_of
from voicedrift.replies import trends
from voicedrift.replies.trends import Sampled
from voicedrift.schemas import AUDIENCES, Id, Submission
from voicedrift.settings import Threshold
from voicedrift.web.dashboard.rendering import page
from voicedrift.web.dashboard.routing import PrivatePage

router = APIRouter(route_class=PrivatePage)

_EXAMPLES = 6


def _snapshot(name: str) -> Snapshot:
    with reading() as db:
        return snapshot_of(db, name)


@router.get("/personas/{name}/try")
def try_form(request: Request, name: Id) -> Response:
    return page(request, "try.html", snapshot=_snapshot(name), text="", result=None, problem="")


@router.post("/personas/{name}/try")
def try_reply(request: Request, name: Id, text: Annotated[str, Form()] = "") -> Response:
    snapshot, text = (
        _snapshot(name),
        text.replace("\r\n", "\n"),
    )  # Browsers send every break as CRLF.
    try:
        result = _measure(Submission.of(name, text=text).text, snapshot)
    except VoicedriftError as error:
        # On the form's own page, so that what was typed is not lost.
        values = {"snapshot": snapshot, "text": text, "result": None, "problem": str(error)}
        return page(request, "try.html", status=error.status, **values)
    return page(request, "try.html", snapshot=snapshot, text=text, result=result, problem="")


def _measure(text: str, snapshot: Snapshot) -> measurement.Measure:
    result = measurement.other_embedder(snapshot) or measurement.measure([text], [snapshot])[0]
    if isinstance(result, VoicedriftError):
        raise result
    return result


@router.get("/personas/{name}/threshold")
def preview(request: Request, name: Id, threshold: Threshold | None = None) -> Response:
    snapshot = _snapshot(name)
    chosen = snapshot.threshold if threshold is None else threshold
    sample = trends.latest_scores(snapshot)
    thresholds = sorted({*AUDIENCES.values(), snapshot.threshold, chosen})
    return page(
        request,
        "threshold.html",
        snapshot=snapshot,
        chosen=chosen,
        sample=sample,
        older=sum(reply.version != snapshot.version for reply in sample),
        labelled=trends.effect(sample, -1),
        effects={value: trends.effect(sample, value) for value in thresholds},
        audiences={value: audience for audience, value in AUDIENCES.items()},
        examples=_changing(sample, snapshot.threshold, chosen),
    )


def _changing(sample: list[Sampled], now: float, chosen: float) -> list[tuple[float, str]]:
    """A few of the latest drafts that the two thresholds disagree on."""
    # By score, so that a reply that is sent again and again is shown once.
    changing = {
        reply.score: reply.id for reply in sample if (reply.score > now) != (reply.score > chosen)
    }
    latest = dict(list(changing.items())[:_EXAMPLES])
    texts = trends.drafts(list(latest.values()))
    return [(score, texts[key]) for score, key in sorted(latest.items()) if key in texts]
