"""The OpenAPI document and its page, for a key or a browser signed in to the dashboard."""

import json
from importlib.resources import files
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, HTMLResponse

from voicedrift.models import ApiKey
from voicedrift.models.reach import Reach
from voicedrift.web.api import access
from voicedrift.web.api.samples import with_samples
from voicedrift.web.dashboard import cookies

Asset = Literal["swagger-ui-bundle.js", "swagger-ui.css", "favicon-32x32.png"]

# FastAPI's own page has no way to add a header to the requests that it runs.
_PAGE = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>voicedrift API</title>
<link rel="stylesheet" href="docs/swagger-ui.css">
<link rel="icon" href="docs/favicon-32x32.png">
<div id="api"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script>
SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#api",
  deepLinking: true,
  validatorUrl: null,
  showMutatedRequest: false,
  requestInterceptor: (request) => ({...request, headers: {...request.headers, ...%s}}),
});
</script>
</html>
"""
# The page acts as whoever is signed in, so no cache may keep it and no other site frame it.
_HEADERS = {"Cache-Control": "no-store", "Content-Security-Policy": "frame-ancestors 'none'"}


class _KeyOrSignIn(access.AnyKey):
    async def identify(self, request: Request) -> ApiKey:
        if "authorization" not in request.headers:
            if session := await run_in_threadpool(cookies.session_of, request):
                return session.key
            if "text/html" in request.headers.get("accept", ""):
                raise HTTPException(303, "Sign in first", {"Location": "/sign-in?next=/docs"})
        return await super().identify(request)

    def keep_to(self, reach: Reach, request: Request) -> None:
        """These pages say nothing of any persona."""


router = APIRouter(route_class=_KeyOrSignIn, include_in_schema=False)


@router.get("/openapi.json")
def read_openapi(request: Request) -> dict[str, Any]:
    document = with_samples(request.app.openapi())
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"key": []}]}


@router.get("/docs")
def read_docs(request: Request) -> HTMLResponse:
    session = cookies.session_of(request)
    sent = {access.PAGE_HEADER: access.page_token(session.token)} if session else {}
    return HTMLResponse(_PAGE % json.dumps(sent), headers=_HEADERS)


@router.get("/docs/{name}")
def read_docs_asset(name: Asset) -> FileResponse:
    return FileResponse(str(files("fastapi_swagger.resources") / name))
