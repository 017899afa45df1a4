"""Editing a contract and its rules, and previewing and applying a threshold."""

from fastapi import APIRouter, Request, Response

from voicedrift import providers
from voicedrift.errors import VoicedriftError
from voicedrift.personas import service as persona_service
from voicedrift.personas.contracts import Snapshot
from voicedrift.replies import trends
from voicedrift.replies.trends import Sampled
from voicedrift.schemas import AUDIENCES, Contract, ContractChange, parse
from voicedrift.settings import Threshold
from voicedrift.web.dashboard.forms import Form, Sent, done
from voicedrift.web.dashboard.rendering import counted, link, page, persona_link, threshold_text
from voicedrift.web.dashboard.routing import Built, PrivatePage

router = APIRouter(route_class=PrivatePage)

_EXAMPLES = 6
_CHOICES = ("threshold", "action", "scoring", "release")
_EFFECTS = {"warn": "alerted", "auto_recover": "been rewritten", "block": "been blocked"}


@router.get("/personas/{name}/contract")
def contract_form(request: Request, snapshot: Built) -> Response:
    return _form(request, snapshot, Sent(_fields(snapshot)))


@router.post("/personas/{name}/contract")
def save_contract(request: Request, snapshot: Built, sent: Form) -> Response:
    wanted = {
        **{name: sent[name] or None for name in _CHOICES},
        **{name: sent.lines(name) for name in ("forbid", "allow")},
        "no_emoji": bool(sent["no_emoji"]),
        "max_words": sent["max_words"] or 0,
        "inherit": bool(sent["inherit"]),
    }
    try:
        whole = parse(ContractChange, wanted)
        inherited, saved = persona_service.replace_contract(snapshot.persona, whole)
    except VoicedriftError as error:
        return _form(request, snapshot, sent, error)
    message, path = "Saved.", persona_link(snapshot.persona, "/contract")
    if recent := saved.recent.judged:
        message += f" Of its latest {counted(recent, 'reply', 'replies')}, "
        message += f"{saved.recent.alerts:,} would have {_EFFECTS[saved.action]}."
    before = _fields(snapshot) | dict.fromkeys(inherited, "") | {"inherit": "on"}
    return done(request, path, message, undo=path, fields=before)


def _fields(contract: Contract) -> dict[str, str]:
    rules = contract.rules
    return {name: str(getattr(contract, name)) for name in _CHOICES} | {
        "forbid": "\n".join(rules.forbid),
        "allow": "\n".join(rules.allow),
        "no_emoji": "on" if rules.no_emoji else "",
        "max_words": str(rules.max_words or ""),
    }


def _form(
    request: Request, snapshot: Snapshot, sent: Sent, problem: VoicedriftError | None = None
) -> Response:
    has_llm = providers.llm_configured()
    return page(request, "contract.html", problem, snapshot=snapshot, sent=sent, has_llm=has_llm)


@router.post("/personas/{name}/threshold")
def apply_threshold(request: Request, snapshot: Built, sent: Form, next: str = "") -> Response:
    """An empty one follows the workspace's default again."""
    name, change = snapshot.persona, parse(ContractChange, {"threshold": sent["threshold"] or None})
    before, contract = persona_service.set_threshold(name, change.threshold)
    path = persona_link(name, "/threshold")
    message = f"The threshold is now {threshold_text(contract.threshold)}."
    fields = {"threshold": "" if before is None else str(before)}
    return done(request, next or path, message, undo=link(path, next=next), fields=fields)


@router.get("/personas/{name}/threshold")
def preview(request: Request, snapshot: Built, threshold: Threshold | None = None) -> Response:
    chosen = snapshot.threshold if threshold is None else threshold
    sample, labelled = trends.latest_scores(snapshot), trends.latest_scores(snapshot, labelled=True)
    thresholds = sorted({*AUDIENCES.values(), snapshot.threshold, chosen})
    return page(
        request,
        "threshold.html",
        snapshot=snapshot,
        chosen=chosen,
        sample=sample,
        older=sum(reply.version != snapshot.version for reply in sample),
        labelled=trends.effect(labelled, -1),
        effects={
            value: (trends.effect(sample, value).alerts, trends.effect(labelled, value))
            for value in thresholds
        },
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
