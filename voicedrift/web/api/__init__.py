"""The HTTP API: a router for each subject, behind `access`, failing through `failures`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.concurrency import run_in_threadpool

from voicedrift.web.api import (
    docs,
    failures,
    feeders,
    monitoring,
    personas,
    runs,
    scoring,
    traffic,
    webhooks,
)


def mount(app: FastAPI) -> None:
    failures.handle_in(app)
    # Routes are tried in order, so the one that must be quick comes first.
    for subject in (scoring, traffic, personas, runs, webhooks, monitoring, docs):
        app.include_router(subject.router)
    app.include_router(monitoring.open_router)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    yield
    await run_in_threadpool(feeders.drain)
