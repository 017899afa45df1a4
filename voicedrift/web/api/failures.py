"""Every error leaves in one envelope."""

import logging
import traceback
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from voicedrift.errors import VoicedriftError
from voicedrift.schemas import invalid
from voicedrift.text import storable

_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "5"},
}
_log = logging.getLogger(__name__)


class Problem(BaseModel):
    code: str
    message: str
    details: dict[str, Any] = {}

    @classmethod
    def of(cls, error: VoicedriftError, /, **details: Any) -> "Problem":
        return cls(code=error.code, message=storable(str(error)), details=details)


class Failure(BaseModel):
    error: Problem


#: For a router's OpenAPI description.
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "Refused. `code` says why."},
    "5XX": {"model": Failure, "description": "Not possible now. `code` says why."},
}


def answer(status: int, body: BaseModel) -> Response:
    return Response(body.model_dump_json(), status, _HEADERS.get(status), "application/json")


def refusal(error: VoicedriftError, /, **details: Any) -> Response:
    return answer(error.status, Failure(error=Problem.of(error, **details)))


def unexpected(error: Exception) -> VoicedriftError:
    """Log where a bug struck, but not its message, which may quote a reply."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    _log.error("Traceback (most recent call last):\n%s%s", stack, type(error).__name__)
    return VoicedriftError("The server met a bug; its log says where.")


def handle_in(app: FastAPI) -> None:
    @app.exception_handler(VoicedriftError)
    async def ours(_: Request, error: VoicedriftError) -> Response:
        return refusal(error)

    @app.exception_handler(RequestValidationError)
    async def not_valid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return refusal(invalid(first | {"loc": first["loc"][1:] or first["loc"]}))

    @app.exception_handler(HTTPException)
    async def not_routed(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        message = f"{error.detail.rstrip('.')}; /docs lists the API's paths and methods."
        response = answer(error.status_code, Failure(error=Problem(code=code, message=message)))
        response.headers.update(error.headers or {})
        return response
