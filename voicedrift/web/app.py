"""The web app: the HTTP API and the dashboard."""

from fastapi import FastAPI

from voicedrift.web import dashboard


def create_app() -> FastAPI:
    app = FastAPI(title="voicedrift", docs_url=None, redoc_url=None, openapi_url=None)
    app.get("/healthz")(lambda: {"status": "ok"})
    dashboard.mount(app)
    return app
