"""The web app: the HTTP API and the dashboard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from voicedrift.web import dashboard
from voicedrift.web.api import (
    docs,
    erasure,
    failures,
    monitoring,
    personas,
    runs,
    scoring,
    traffic,
    uploads,
    webhooks,
)
from voicedrift.web.gateway import routes as gateway
from voicedrift.web.gateway import upstream


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with uploads.draining(app):
        yield
    await upstream.close()


def create_app() -> FastAPI:
    app = FastAPI(
        title="voicedrift",
        version=version("voicedrift"),
        summary="Keeps chatbots in character.",
        # FastAPI's own pages need no key and load from a CDN; `api.docs` replaces them.
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
    )
    failures.handle_in(app)
    # Routes are tried in order, so the one that must be quick comes first.
    for subject in (scoring, gateway, traffic, personas, runs, webhooks, monitoring, docs):
        app.include_router(subject.router)
    app.include_router(scoring.polling_router)
    app.include_router(erasure.router)
    app.include_router(traffic.admin_router)
    app.include_router(personas.admin_router)
    app.include_router(monitoring.open_router)
    dashboard.mount(app)
    return app
