"""Lists, newest first, in pages that cost the same however deep they are."""

import base64
from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, TypeAdapter
from sqlmodel import Session

from voicedrift.errors import InvalidInput
from voicedrift.text import storable

Item = TypeVar("Item")

_PLACE = TypeAdapter(tuple[FiniteFloat, str])


class Paging(BaseModel):
    # A misspelt filter must not pass for no filter.
    model_config = ConfigDict(extra="forbid")

    cursor: Annotated[str | None, Field(description="The last page's `next_cursor`.")] = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = Field(description="Null on the last page.")

    @classmethod
    def whole(cls, items: list[Item]) -> "Page[Item]":
        return cls(items=items, next_cursor=None)


def page(
    db: Session,
    query: Any,
    order: tuple[Any, Any],
    paging: Paging,
    show: Callable[[Any], Item],
    *,
    merged: bool = False,
) -> Page[Item]:
    """`order` is an indexed time column, and the id that breaks its ties.

    A `merged` query reads several stretches of that index, as `IN` does. SQLite stops early in
    each only if the index holds the whole order, so the page's oldest moment is found first.
    """
    moment, row_id = order
    if paging.cursor:
        last_moment, last_id = _place(paging.cursor)
        query = query.where(moment <= last_moment, (moment < last_moment) | (row_id < last_id))
    if merged:
        moments = query.with_only_columns(moment).order_by(moment.desc())
        if oldest := db.scalar(moments.offset(paging.limit).limit(1)):
            query = query.where(moment >= oldest)
    found = db.exec(query.order_by(moment.desc(), row_id.desc()).limit(paging.limit + 1)).all()
    shown, cursor = found[: paging.limit], None
    if len(found) > paging.limit:
        place = getattr(shown[-1], moment.key), getattr(shown[-1], row_id.key)
        cursor = base64.urlsafe_b64encode(_PLACE.dump_json(place)).decode().rstrip("=")
    return Page(items=[show(row) for row in shown], next_cursor=cursor)


def _place(cursor: str) -> tuple[float, str]:
    try:
        moment, row_id = _PLACE.validate_json(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        raise InvalidInput("`cursor` is not valid: use a page's `next_cursor` as it is.") from None
    return moment, storable(row_id)
