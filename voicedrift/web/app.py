"""The web app: the HTTP API and the dashboard."""

from importlib.metadata import version

from fastapi import FastAPI

from voicedrift.web import api, dashboard


def create_app() -> FastAPI:
    app = FastAPI(
        title="voicedrift",
        version=version("voicedrift"),
        summary="Keeps chatbots in character.",
        # FastAPI's own pages need no key and load from a CDN; `api.docs` replaces them.
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        lifespan=api.lifespan,
    )
    api.mount(app)
    dashboard.mount(app)
    return app
