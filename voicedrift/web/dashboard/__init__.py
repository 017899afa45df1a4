"""The dashboard: pages drawn on the server, behind a sign-in. Only labelling has a script."""

from fastapi import FastAPI

from voicedrift.web.dashboard import (
    builds,
    contracts,
    failures,
    feed,
    login,
    logs,
    personas,
    replies,
    review,
    trial,
)
from voicedrift.web.dashboard.rendering import compile_templates, show_banner
from voicedrift.web.dashboard.routing import answer_browsers_with_pages

__all__ = ["mount", "show_banner"]

PARTS = login, personas, builds, contracts, review, trial, feed, replies, failures, logs


def mount(app: FastAPI) -> None:
    compile_templates()
    answer_browsers_with_pages(app)
    for part in PARTS:
        app.include_router(part.router, include_in_schema=False)
