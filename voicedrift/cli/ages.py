"""Options that name a moment in the past."""

import re
import time
from datetime import UTC, datetime

import click

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def moment(_: click.Context, option: click.Parameter, value: str | None) -> float | None:
    """Seconds since 1970, from an age such as 30d or from an ISO date, by default in UTC."""
    if value is None:
        return None
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", value.strip()):
        return max(time.time() - float(age[1]) * _SECONDS[age[2]], 0)
    try:
        date = datetime.fromisoformat(value)
    except ValueError:
        raise click.BadParameter(
            "write an age such as 45m, 12h, 30d or 2w, or a date such as 2026-01-31"
        ) from None
    seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    if seconds > time.time():
        raise click.BadParameter("that date lies in the future")
    return seconds
