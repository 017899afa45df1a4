"""The web app: the HTTP API and the dashboard."""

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


def create_app() -> FastAPI:
    app = FastAPI(
        title="voicedrift",
        version=version("voicedrift"),
        summary="Keeps chatbots in character.",
        # FastAPI's own pages need no key and load from a CDN; `api.docs` replaces them.
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=uploads.draining,
    )
    failures.handle_in(app)
    # Routes are tried in order, so the one that must be quick comes first.
    for subject in (scoring, traffic, personas, runs, webhooks, monitoring, docs):
        app.include_router(subject.router)
    app.include_router(scoring.polling_router)
    app.include_router(erasure.router)
    app.include_router(traffic.admin_router)
    app.include_router(personas.admin_router)
    app.include_router(monitoring.open_router)
    dashboard.mount(app)
    return app
