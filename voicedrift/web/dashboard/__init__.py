"""The dashboard: pages drawn on the server, behind a sign-in."""

from fastapi import APIRouter, FastAPI, Request

router = APIRouter(include_in_schema=False)


def mount(app: FastAPI) -> None:
    app.include_router(router)


def signed_in(request: Request) -> bool:
    return False
