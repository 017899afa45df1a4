"""A request's body as a chat log."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from voicedrift import limits
from voicedrift.chatlogs import Log, open_log
from voicedrift.errors import InvalidInput, Unavailable
from voicedrift.web.api import bodies


async def receive(request: Request, name: str, **reading: Any) -> Log:
    """Its file is removed once it is open, so that not even a crash leaves transcripts behind."""
    # The suffix helps to tell the format.
    file_name = re.sub(r"[^\w. -]", "_", name)[-60:].strip(". ") or "upload"
    try:
        with TemporaryDirectory(prefix="voicedrift-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, file_name)
            async with await anyio.open_file(path, "wb") as file:
                async for chunk in bodies.chunks(request, limits.UPLOAD_BYTES):
                    await file.write(chunk)
            return await run_in_threadpool(open_log, path, **reading)
    except InvalidInput as error:
        raise type(error)(str(error).replace(str(path), name)) from None
    except OSError as error:
        raise Unavailable(
            f"The server cannot keep the upload ({error.strerror}); make room in its TMPDIR."
        ) from None
