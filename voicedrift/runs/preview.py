"""What a run would score and cost. Nothing is stored or sent."""

from collections import Counter
from collections.abc import Callable, Sequence

from pydantic import BaseModel, Field

from voicedrift import providers
from voicedrift.chatlogs import Broken, LoggedReply
from voicedrift.providers.embedders import VENDORS
from voicedrift.runs import distance_cache, packing
from voicedrift.runs.intake import Intake
from voicedrift.runs.routing import Router
from voicedrift.runs.sources import Options, Source
from voicedrift.settings import settings
from voicedrift.voice import voice_text

_SAMPLES = 3
_SPEAKERS = 1000


class Cost(BaseModel):
    embedder: str = Field(description="The configured one, or Voyage if that is local.")
    in_use: bool
    requests: int = 0
    tokens: int = Field(0, description="Estimated from the texts' length, erring high.")
    already_paid: int = Field(0, description="Replies that need no request.")


class Preview(BaseModel):
    source: str
    format: str
    replies: int
    personas: dict[str, int] = Field(description="Replies of each persona or speaker.")
    broken: int
    problems: list[dict[str, str]]
    skipped: dict[str, int]
    notes: list[str]
    samples: list[dict[str, object]]
    cost: Cost


def preview(
    name: str, source: Source, options: Options, on_broken: Callable[[Broken], None]
) -> Preview:
    """With no persona or speaker chosen, it shows the log as it is, so no persona need exist."""
    router = Router(options)
    log = Intake(name, source, router if options.persona or options.speakers else None, on_broken)
    in_use = settings().embedder != "local"
    cost = Cost(embedder=settings().embedder if in_use else "voyage", in_use=in_use)
    count, personas, samples = 0, Counter[str](), list[LoggedReply]()
    for replies in packing.chunked(log):
        count += len(replies)
        samples += replies[: _SAMPLES - len(samples)]
        if len(personas) < _SPEAKERS:
            personas.update(reply.persona for reply in replies if reply.persona)
        _add_cost(cost, replies, router)
    shown = [reply._asdict() for reply in samples]
    return Preview(
        source=name, replies=count, personas=personas, samples=shown, cost=cost, **log.summary()
    )


def _add_cost(cost: Cost, replies: Sequence[LoggedReply], router: Router) -> None:
    if cost.in_use:
        terms = [router.terms.get(str(reply.persona)) for reply in replies]
        keys = [
            distance_cache.key_of(term, reply.text) if term else ("", "")
            for term, reply in zip(terms, replies, strict=True)
        ]
        known = distance_cache.known(keys)
        replies = [reply for reply, key in zip(replies, keys, strict=True) if key not in known]
        cost.already_paid += len(keys) - len(replies)
    embedder = providers.Embedder(cost.embedder, VENDORS[cost.embedder])
    requests, tokens = embedder.estimate(voice_text(reply.text) for reply in replies)
    cost.requests += requests
    cost.tokens += tokens
