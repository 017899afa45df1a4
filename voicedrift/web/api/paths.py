"""Names and ids in a URL's path. They are cleaned as they were when stored."""

from typing import Annotated

from fastapi import Path
from starlette.convertors import PathConvertor, register_url_convertor

from voicedrift.schemas import Id

PathId = Annotated[Id, Path()]


class _AnyText(PathConvertor):
    """`{id:text}`, for the ids that users choose. Unlike `path`, it takes line breaks too."""

    regex = r"[\s\S]+"


register_url_convertor("text", _AnyText())
