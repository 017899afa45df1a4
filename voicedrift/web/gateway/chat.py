"""One chat request: forwarded with its persona's prompt, and answered as its contract allows."""

import json
from contextlib import suppress
from functools import cache, partial

from pydantic import ValidationError

from voicedrift import limits
from voicedrift.client import Client
from voicedrift.client.streaming import Guard, cause_of
from voicedrift.errors import BrokerUnavailable, VoicedriftError
from voicedrift.replies import service as reply_service
from voicedrift.schemas import Message, Policy, Submission, kept_history, new_id
from voicedrift.web.gateway import conversations, upstream
from voicedrift.web.gateway.completions import Completion, Json
from voicedrift.web.gateway.relay import Relay

REPLY_HEADER, OUTCOME_HEADER = "X-Voicedrift-Reply-Id", "X-Voicedrift-Outcome"

#: Seconds to wait for a verdict. A recovery takes two calls of an LLM.
_TIMEOUTS = {"warn": 10, "block": 10, "auto_recover": 60}
_METADATA = ("model", "user", "safety_identifier")
_UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Setup(Policy):
    """What the gateway needs of a persona."""

    persona: str
    prompt: str | None


class _Client(Client):
    def _enqueue(self, reply: Submission) -> None:
        """Unlike a web app, we have the database, from where the sweep takes what Redis did not."""
        try:
            super()._enqueue(reply)
        except BrokerUnavailable:
            reply_service.accept([reply])


client = cache(_Client)


class Chat:
    def __init__(self, setup: Setup, body: Json, sender: str, conversation_id: str | None) -> None:
        self._setup, self._body, self._sender = setup, body, sender
        self._conversation_id, self._reply_id = conversation_id, new_id()
        self._holds = setup.action != "warn"
        messages = body.get("messages")
        self._messages = messages if isinstance(messages, list) else []

    def _forwarded(self, received: bytes) -> bytes:
        roles = [message.get("role") for message in self._messages if isinstance(message, dict)]
        if not (self._setup.prompt and roles) or "system" in roles or "developer" in roles:
            return received
        messages = [{"role": "system", "content": self._setup.prompt}, *self._messages]
        return json.dumps(self._body | {"messages": messages}).encode()

    async def answer(self, received: bytes, relay: Relay) -> None:
        body = self._forwarded(received)
        async with upstream.request("POST", "/chat/completions", body) as answer:
            relay.status_code = answer.status
            relay.headers.update(answer.headers)
            if answer.status != 200:
                await relay.write(await answer.whole(), last=True)
                return
            streams = bool(self._body.get("stream")) and not answer.is_json
            completion = Completion(partial(self._guard, streams), streams, self._holds)
            try:
                await (self._stream if streams else self._whole)(answer, completion, relay)
            except BaseException as error:
                answer.close()
                await self._settle(completion, cause_of(error))
                raise
            if not (self._holds and completion.is_whole):
                await self._settle(completion, upstream.UpstreamFailed.code)
            if self._holds:
                await self._release(completion, relay)

    async def _stream(self, answer: upstream.Answer, completion: Completion, relay: Relay) -> None:
        relay.headers.update({REPLY_HEADER: self._reply_id, **_UNBUFFERED})
        async for chunk in answer.chunks():
            await relay.write(await completion.add(chunk))
            if self._holds and completion.is_done:
                return  # Some servers now drop the connection, and some never close it.
        await relay.write(await completion.flush())
        if not self._holds:
            if not completion.error:
                completion.require_whole()
            await relay.write(b"", last=True)

    async def _whole(self, answer: upstream.Answer, completion: Completion, relay: Relay) -> None:
        passed = await completion.add(await answer.whole())
        if completion.guards:
            relay.headers[REPLY_HEADER] = self._reply_id
        if not self._holds:
            await relay.write(passed, last=True)

    async def _settle(self, completion: Completion, cause: str) -> None:
        """Nothing more will pass. Score a whole reply that was shown, and count any other."""
        readable = completion.guards or not completion.malformed
        if completion.is_whole and readable and (not self._holds or cause == "disconnected"):
            with suppress(VoicedriftError):
                await self._score(completion)
        else:
            client().unscored[self._setup.persona, cause] += 1

    async def _release(self, completion: Completion, relay: Relay) -> None:
        if completion.error and completion.error.get("error"):
            return await relay.fail(502, {"error": completion.error["error"]})
        if not completion.guards:
            del relay.headers[REPLY_HEADER]
        rest = await self._score(completion)
        if (first := completion.guards.get(0)) and first.verdict:
            relay.headers[OUTCOME_HEADER] = first.verdict.outcome
        return await relay.write(rest, last=True)

    def _guard(self, streams: bool) -> Guard:
        guard = Guard(client(), self._setup.persona, self._setup, _TIMEOUTS[self._setup.action])
        # Several choices share their events, and sound does not keep step with its transcript.
        if not streams or self._body.get("n") not in (None, 1) or self._body.get("audio"):
            guard.by_sentence = False
        return guard

    async def _score(self, completion: Completion) -> bytes:
        """Gives what is still held."""
        history = list(filter(None, map(_spoken, self._messages)))
        given = {name: self._body.get(name) for name in _METADATA}
        metadata = {k: v[: limits.ID_CHARS] for k, v in given.items() if isinstance(v, str)}
        caller = [self._setup.persona, self._sender, *(metadata.get(k, "") for k in _METADATA[1:])]
        draft = completion.guards[0].text if 0 in completion.guards else ""
        conversation_id = self._conversation_id or conversations.of(caller, history, draft)
        recent = kept_history(history)  # Here, since a whole history may be past the limits.

        def details(choice: int) -> Json:
            """The other choices are no turns of the conversation."""
            place = {"id": self._reply_id, "conversation_id": conversation_id}
            place = {"id": f"{self._reply_id}-{choice}"} if choice else place
            return {"messages": recent, "metadata": metadata, "sender": self._sender, **place}

        rest = await completion.end(details)
        for guard in () if self._conversation_id else completion.guards.values():
            shown = str(guard.verdict.text) if guard.verdict else guard.text
            conversations.remember(caller, history, shown, conversation_id)
        return rest


def _spoken(message: object) -> Message | None:
    try:
        turn = Message.model_validate(message)
    except ValidationError:
        return None
    return turn if turn.role in ("user", "assistant") and turn.content.strip() else None
