"""A webhook receiver that verifies signatures and acts on each event once.

voicedrift webhook add http://127.0.0.1:9000/hook --allow-private    # prints the secret
WEBHOOK_SECRET=whsec_... uvicorn --app-dir examples webhook_receiver:app --port 9000
"""

import json
import os

from fastapi import FastAPI, HTTPException, Request
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

app = FastAPI()
webhook = Webhook(os.environ["WEBHOOK_SECRET"])
# A delivery can arrive twice. In production, keep these ids in your database.
handled: set[str] = set()


@app.post("/hook", status_code=204)
async def hook(request: Request) -> None:
    try:
        # The signature covers the raw bytes, so verify before parsing.
        event = webhook.verify(await request.body(), dict(request.headers))
    except (WebhookVerificationError, ValueError):
        raise HTTPException(401, "The signature is not valid.") from None
    if request.headers["webhook-id"] not in handled:
        print(event["type"], json.dumps(event["data"]), flush=True)
        handled.add(request.headers["webhook-id"])
