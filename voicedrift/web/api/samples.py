"""The requests that `/docs` offers to run. All are about one persona, which one of them adds."""

from copy import deepcopy
from importlib.resources import files
from typing import Any

_PERSONA = "sample"
_VOICE = (files("voicedrift") / "data/demo/replies.txt").read_text("utf-8").splitlines()
_DRIFTED = "Certainly! I'd be happy to help. Let me know if you have any other questions."

# By operation. No reply has an id, so each can be sent again and again.
_BODIES: dict[str, dict[str, Any]] = {
    "add_persona": {"name": _PERSONA, "examples": _VOICE},
    "change_contract": {"threshold": 0.3, "action": "warn", "forbid": ["as an AI"]},
    "rebuild_persona": {"contrast": [_DRIFTED]},
    "roll_back_persona": {"version": 1},
    "score_reply": {
        "text": _DRIFTED,
        "messages": [{"role": "user", "content": "Can you help me?"}],
        "metadata": {"user_id": "u-1042"},
    },
    "score_batch": {"replies": [{"text": _VOICE[0]}, {"text": _DRIFTED}]},
    "label_verdict": {"label": True},
    "rescore_stored_traffic": {"persona": _PERSONA},
    "dismiss_failures": {"persona": _PERSONA},
    "purge_replies": {"persona": _PERSONA, "metadata": {"user_id": "u-1042"}, "dry_run": True},
    "add_endpoint": {"url": "https://example.com/voicedrift", "personas": [_PERSONA]},
}


def with_samples(document: dict[str, Any]) -> dict[str, Any]:
    """A copy of an OpenAPI document. Left to itself, Swagger UI would put "string" everywhere."""
    document = deepcopy(document)
    for methods in document["paths"].values():
        for operation in methods.values():
            if body := _BODIES.get(operation["operationId"]):
                operation["requestBody"]["content"]["application/json"]["example"] = body
            for parameter in operation.get("parameters", []):
                if (parameter["in"], parameter["name"]) == ("path", "name"):
                    parameter["example"] = _PERSONA
    return document
