"""The tables. `database` opens sessions on them; `migrations` creates and upgrades them."""

from voicedrift.models.operations import ApiKey, ProviderUse
from voicedrift.models.personas import Build, Member, Persona, PlainReply, StoredFingerprint
from voicedrift.models.replies import Reply, ReplyRecord, Tally
from voicedrift.models.runs import CachedDistance, Chunk, Run
from voicedrift.models.sessions import Login, Memo
from voicedrift.models.trials import Dialogue, Trial
from voicedrift.models.webhooks import Attempt, Delivery, Endpoint, Event

__all__ = [
    "ApiKey",
    "Attempt",
    "Build",
    "CachedDistance",
    "Chunk",
    "Delivery",
    "Dialogue",
    "Endpoint",
    "Event",
    "Login",
    "Member",
    "Memo",
    "Persona",
    "PlainReply",
    "ProviderUse",
    "Reply",
    "ReplyRecord",
    "Run",
    "StoredFingerprint",
    "Tally",
    "Trial",
]
