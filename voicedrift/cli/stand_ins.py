"""What the demo has in place of the outside world: a week of traffic, an LLM and an endpoint.

The replies are model-written and their times are staged, but their scores are real.
"""

import json
import os
import random
import re
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any, Self

from pydantic import BaseModel
from sqlmodel import select
from standardwebhooks.webhooks import Webhook

from voicedrift.errors import VoicedriftError
from voicedrift.models import Event, Reply
from voicedrift.models.database import writing
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import scoring, slow_drift, store
from voicedrift.schemas import ContractChange, Message, Submission
from voicedrift.webhooks import service as webhook_service

_HOURS = 7 * 24
_CONVERSATIONS_AN_HOUR = 2
_TURN_SECONDS = 40
_WORD_SECONDS = 0.02
# How often a conversation is one that slips, before and after the persona's model is swapped.
_SLIPS, _SLIPS_AFTER_SWAP = 0.08, 0.95


class Exchange(BaseModel):
    prompt: str
    text: str


class Script(BaseModel):
    """All that one persona says."""

    contract: ContractChange
    #: For the persona of the plain demo, these are added to those in `replies.txt`.
    examples: list[str]
    steady: list[list[Exchange]]
    slipping: list[list[Exchange]]
    #: What the stand-in for the LLM answers when asked to recover each draft.
    rewrites: dict[str, str] = {}
    model_swapped_hours_ago: int = 0


def scripts() -> dict[str, Script]:
    folder = files("voicedrift") / "data" / "demo" / "traffic"
    return {
        file.name.removesuffix(".json"): Script.model_validate_json(file.read_bytes())
        for file in sorted(folder.iterdir(), key=str)
    }


def play(personas: dict[str, Script]) -> int:
    """Score the week. Returns how many replies it had."""
    replies = [reply for name, script in personas.items() for reply in _week(name, script)]
    # A verdict is dated by when its reply was accepted, so that is the time to stage.
    accepted = [
        store.open_record(reply, created_at=reply.timestamp.timestamp()) for reply in replies
    ]
    with writing() as db:
        store.write(db.connection(), accepted)
    results = scoring.score([scoring.Request(reply) for reply in replies])
    for reply, result in zip(replies, results, strict=True):
        if isinstance(result.answer, VoicedriftError):
            raise result.answer
        if result.to_recover:
            recovery_service.recover(reply.id)
    while slow_drift.watch(wait=False)[1]:
        pass
    _date_episodes()
    return len(replies)


def _week(name: str, script: Script) -> Iterator[Submission]:
    pick, now = random.Random(name), time.time()
    count = _HOURS * _CONVERSATIONS_AN_HOUR
    lead = 0.6 if script.rewrites else 0.3  # So that the newest alert shows a recovery.
    for number in range(count):
        left = count - number
        hours_ago = (left - lead) / _CONVERSATIONS_AN_HOUR
        slips = _SLIPS_AFTER_SWAP if hours_ago < script.model_swapped_hours_ago else _SLIPS
        exchanges = pick.choice(script.slipping if pick.random() < slips else script.steady)
        # Late in the week, each slipping conversation once, so that the feed opens on all of them.
        if left % 4 == 1 and left // 4 < len(script.slipping):
            exchanges = script.slipping[left // 4]
        conversation = f"{name}-{1001 + number}"
        for turn, exchange in enumerate(exchanges, 1):
            said = now - hours_ago * 3600 + turn * _TURN_SECONDS
            yield Submission(
                persona=name,
                text=exchange.text,
                messages=[Message(role="user", content=exchange.prompt)],
                id=f"{conversation}-{turn}",
                conversation_id=conversation,
                turn=turn,
                timestamp=datetime.fromtimestamp(said, UTC),
            )


def _date_episodes() -> None:
    """Date each episode by the reply that raised its alarm, as if the week had been live."""
    with writing() as db:
        for event in db.exec(select(Event)).all():
            if alarm := event.data.get("alarm_reply_id"):
                event.created_at = db.get_one(Reply, alarm).created_at


class _QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


class _LlmHandler(_QuietHandler):
    server: "ScriptedLlm"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if request.get("stream"):
            return self._stream(self.server.says)
        asked = request["messages"][-1]["content"]
        text = next((new for draft, new in self.server.rewrites.items() if draft in asked), None)
        if text and "SAME or DIFFERENT" in asked:
            text = "SAME"
        refusal = None if text else "The demo's stand-in has no script for this."
        message = {"role": "assistant", "content": text, "refusal": refusal}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]}).encode())
        return None

    def _stream(self, text: str) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for word in re.findall(r"\s*\S+", text):
            chunk = {"choices": [{"index": 0, "delta": {"content": word}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(_WORD_SECONDS)
        self.wfile.write(b"data: [DONE]\n\n")


class ScriptedLlm(ThreadingHTTPServer):
    """A stand-in for an LLM on a loopback port: it rewrites a few drafts, and streams one reply.

    For recoveries, enter it before the settings are first read.
    """

    def __init__(self, rewrites: dict[str, str], says: str) -> None:
        super().__init__(("127.0.0.1", 0), _LlmHandler)
        self.rewrites, self.says = rewrites, says

    def __enter__(self) -> Self:
        os.environ.update(
            VOICEDRIFT_LLM_MODEL="scripted-stand-in",
            OPENAI_BASE_URL=f"http://127.0.0.1:{self.server_port}/v1",
            OPENAI_API_KEY="unused",
            no_proxy="127.0.0.1",
        )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _WebhookHandler(_QuietHandler):
    server: "Receiver"

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        event = Webhook(self.server.endpoint.secret).verify(body, dict(self.headers))
        self.server.verified.append({"webhook_id": self.headers["webhook-id"], **event})
        self.send_response(204)
        self.end_headers()


class Receiver(ThreadingHTTPServer):
    """A webhook endpoint on a loopback port, which verifies signatures as yours would."""

    request_queue_size = 64

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.verified: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self.endpoint = webhook_service.add(
            webhook_service.NewEndpoint(url=self.url, allow_private=True)
        )
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        webhook_service.remove(self.endpoint.id)
        self.shutdown()
        self.server_close()
