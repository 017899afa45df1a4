"""What we compare with: a no-op Celery task, and the textbook design on our own scorer.

The textbook design is one task, one embedding call and one commit per reply.
"""

import os
import uuid
from functools import cache
from pathlib import Path

from celery import Celery
from sqlmodel import Field, Session, SQLModel, create_engine

from voicedrift import Fingerprint


class TextbookVerdict(SQLModel, table=True):
    id: str = Field(primary_key=True)
    text: str
    score: float
    distance: float
    reasons: str


def create_app(url):
    app = Celery("baselines", broker=url, backend=url, set_as_current=False)
    app.conf.task_acks_late = True
    return app


app = create_app(os.environ.get("VOICEDRIFT_BROKER_URL"))


@cache
def engine(url):
    return create_engine(url.replace("postgresql:", "postgresql+psycopg:"), pool_size=16)


@cache
def fingerprint():
    return Fingerprint.from_bytes(Path(os.environ["TEXTBOOK_FINGERPRINT"]).read_bytes())


@cache
def voyage():
    import voyageai

    return voyageai.Client(base_url=os.environ["VOICEDRIFT_VOYAGE_BASE_URL"])


@app.task(name="noop")
def noop(text):
    return None


@app.task(name="textbook", rate_limit=os.environ.get("TEXTBOOK_RATE_LIMIT"))
def textbook(text):
    remote = os.environ.get("VOICEDRIFT_EMBEDDER") == "voyage"
    vectors = voyage().embed([text], model="voyage-3-large").embeddings if remote else None
    [result] = fingerprint().score([text], vectors=vectors, explain_above=0.30)
    numbers = {"score": result.score, "distance": result.distance}
    with Session(engine(os.environ["VOICEDRIFT_DATABASE_URL"])) as db:
        db.add(
            TextbookVerdict(id=uuid.uuid4().hex, text=text, reasons=str(result.reasons), **numbers)
        )
        db.commit()
    return numbers
