"""The OpenAPI document and its page, for a key or a browser signed in to the dashboard."""

from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse

from voicedrift.models.reach import Reach
from voicedrift.web import dashboard
from voicedrift.web.api import access

Asset = Literal["swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png"]


class _KeyOrSignIn(access.AnyKey):
    async def admit(self, request: Request) -> None:
        if "authorization" in request.headers:
            await super().admit(request)
        elif not await run_in_threadpool(dashboard.signed_in, request):
            if "text/html" in request.headers.get("accept", ""):
                raise HTTPException(303, "Sign in first", {"Location": "/sign-in?next=/docs"})
            await super().admit(request)

    def keep_to(self, reach: Reach, request: Request) -> None:
        """These pages say nothing of any persona."""


router = APIRouter(route_class=_KeyOrSignIn, include_in_schema=False)


@router.get("/openapi.json")
def read_openapi(request: Request) -> dict[str, Any]:
    document: dict[str, Any] = request.app.openapi()
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}]}


@router.get("/docs")
def read_docs() -> HTMLResponse:
    return get_swagger_ui_html(
        title="voicedrift API",
        openapi_url="openapi.json",
        swagger_js_url="docs/swagger-ui-bundle.js",
        swagger_css_url="docs/swagger-ui.css",
        swagger_favicon_url="docs/favicon-32x32.png",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/docs/{name}")
def read_docs_asset(name: Asset) -> FileResponse:
    return FileResponse(str(files("fastapi_swagger.resources") / name))
