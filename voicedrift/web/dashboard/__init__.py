"""The dashboard: pages drawn on the server, behind a sign-in, with no script."""

from fastapi import FastAPI

from voicedrift.web.dashboard import login, personas, replies, tuning
from voicedrift.web.dashboard.rendering import compile_templates, show_banner
from voicedrift.web.dashboard.sessions import signed_in

__all__ = ["mount", "show_banner", "signed_in"]


def mount(app: FastAPI) -> None:
    compile_templates()
    for part in (login, personas, replies, tuning):
        app.include_router(part.router, include_in_schema=False)
