"""A FastAPI chat endpoint that checks each reply before sending it.

    uvicorn --app-dir examples fastapi_app:app
    curl localhost:8000/chat --json '{"conversation_id": "c1", "message": "Hello"}'

It needs a persona named `moss`; docs/integrating.md makes one.
"""

import logging

from fastapi import FastAPI
from pydantic import BaseModel

from voicedrift import Client
from voicedrift.errors import Unavailable

app = FastAPI()
drift = Client()

FALLBACK = "Give me a moment, sprout, and ask me that again."


class Turn(BaseModel):
    conversation_id: str
    message: str


async def draft_reply(messages: list[dict[str, str]]) -> str:
    """Call your model here. This one echoes, so that you can try any voice."""
    return messages[-1]["content"]


@app.post("/chat")
async def chat(turn: Turn) -> dict[str, str]:
    messages = [{"role": "user", "content": turn.message}]
    draft = await draft_reply(messages)
    try:
        verdict = await drift.acheck(
            "moss", draft, conversation_id=turn.conversation_id, messages=messages, timeout=10
        )
    except Unavailable as error:
        # Your choice: this app would rather answer unchecked than not at all.
        logging.warning("Sent unchecked: %s", error)
        return {"reply": draft, "outcome": "unchecked"}
    return {"reply": verdict.text or FALLBACK, "outcome": verdict.outcome}
