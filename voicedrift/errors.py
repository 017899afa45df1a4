"""Every error that voicedrift raises on purpose. A message says what happened and what to do."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voicedrift.schemas import Verdict


class VoicedriftError(Exception):
    code = "error"
    status = 500
    #: Whether the same call can succeed later with nothing changed.
    temporary = False


class InvalidInput(VoicedriftError, ValueError):
    code = "invalid_input"
    status = 422


class TooLarge(InvalidInput):
    code = "too_large"
    status = 413


class IdConflict(InvalidInput):
    code = "id_conflict"

    @classmethod
    def of(cls, reply_id: str) -> "IdConflict":
        return cls(
            f"Reply id {reply_id!r} already belongs to a reply with another text, persona, "
            "conversation or history. Ids are shared by all of them: if you number replies, put "
            "the persona and the conversation in the id too."
        )


class Forbidden(VoicedriftError):
    code = "forbidden"
    status = 403


class NotFound(VoicedriftError):
    code = "not_found"
    status = 404


class UnknownPersona(NotFound):
    code = "unknown_persona"


class Conflict(VoicedriftError):
    """The request is well formed, but the stored state does not allow it."""

    # Not 409: on this API that status means a blocked reply and nothing else.
    code = "conflict"
    status = 422


class DriftBlocked(VoicedriftError):
    """A reply is withheld. `guard` raises it; `check` returns the verdict instead."""

    code = "drift_blocked"
    status = 409
    verdict: "Verdict"

    @classmethod
    def of(cls, verdict: "Verdict") -> "DriftBlocked":
        error = cls(
            f"The reply scored {verdict.score:.2f}, over the threshold of {verdict.threshold:.2f} "
            f"for {verdict.persona!r}; do not send it."
        )
        error.verdict = verdict
        return error


class WorkFailed(VoicedriftError):
    """A build, a run or a reply was given up on."""

    code = "work_failed"
    status = 503


class BadSetting(VoicedriftError):
    code = "bad_setting"
    status = 503


class ProviderRejected(VoicedriftError):
    """The embedder or LLM said no, and would again: a bad key, a spent quota, a refused text."""

    code = "provider_rejected"
    status = 503


class Unavailable(VoicedriftError):
    code = "unavailable"
    status = 503
    temporary = True


class ProviderUnavailable(Unavailable):
    code = "provider_unavailable"


class DatabaseUnavailable(Unavailable):
    code = "database_unavailable"


class BrokerUnavailable(Unavailable):
    code = "broker_unavailable"


class VerdictTimeout(Unavailable, TimeoutError):
    code = "timeout"


class Overloaded(Unavailable):
    code = "overloaded"
    status = 429

    @classmethod
    def backlog(cls, size: int) -> "Overloaded":
        return cls(f"{size:,} replies are already waiting; slow down or add live workers.")


def from_code(code: str, message: str) -> VoicedriftError:
    """Rebuild an error that crossed the broker or was stored."""
    kinds = [VoicedriftError]
    for kind in kinds:
        if kind.code == code:
            return kind(message)
        kinds.extend(kind.__subclasses__())
    return VoicedriftError(message)
