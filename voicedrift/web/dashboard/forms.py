"""What a form sent, and the word to the next page that it worked."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from fastapi import Depends, Request, Response
from starlette.datastructures import UploadFile

from voicedrift.errors import InvalidInput
from voicedrift.web.api import uploads
from voicedrift.web.dashboard.rendering import link
from voicedrift.web.dashboard.routing import go_to


class Sent:
    """A form as it was typed, so that a page can show it again beside an error."""

    def __init__(self, fields: dict[str, Any] | None = None) -> None:
        self._fields = fields or {}

    def __getitem__(self, name: str) -> str:
        value = self._fields.get(name)
        # Browsers send every break as CRLF.
        return value.replace("\r\n", "\n") if isinstance(value, str) else ""

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self[name].split("\n") if line.strip()]

    def file_name(self, name: str) -> str:
        """Empty if no file was chosen."""
        upload = self._fields.get(name)
        return (isinstance(upload, UploadFile) and upload.filename) or ""

    @contextmanager
    def file(self, name: str) -> Iterator[Path]:
        """A chosen file, or pasted text, where the readers can open it."""
        chosen = self.file_name(name)
        content: BinaryIO = self._fields[name].file if chosen else io.BytesIO(self[name].encode())
        with uploads.temporary(chosen or "What you pasted") as path:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            yield path

    def log_options(self) -> dict[str, Any]:
        """For `open_log`, from the fields that the macro of this name draws."""
        columns = [pair.partition("=") for pair in self["column"].split(",") if pair.strip()]
        if not all(equals for _, equals, _ in columns):
            raise InvalidInput("Write each column as `FIELD=NAME`, such as `text=answer`.")
        return {
            "columns": {field.strip(): name.strip() for field, _, name in columns},
            "assistants": self.lines("assistant"),
            **{name: self[name].strip() or None for name in ("format", "encoding", "date_order")},
        }


async def _sent(request: Request) -> Sent:
    return Sent(dict(await request.form()))


Form = Annotated[Sent, Depends(_sent)]


def done(
    request: Request, path: str, message: str, undo: str = "", fields: dict[str, str] | None = None
) -> Response:
    """Go to `path`, which shows the message, and a button that posts `fields` to `undo`."""
    notice = {"message": message, "undo": undo, "fields": fields or {}}
    return go_to(link(path, done=request.state.session.keep("done", notice)))
