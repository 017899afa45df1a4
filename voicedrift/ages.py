"""Ages as people write them, such as 30d."""

import re
import time
from datetime import UTC, datetime

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds_in(age: str) -> float | None:
    """None if it is not an age."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", age.strip())
    return float(found[1]) * _SECONDS[found[2]] if found else None


def past_moment(written: str) -> float:
    """Seconds since 1970, from an age or from an ISO date, by default in UTC."""
    if (age := seconds_in(written)) is not None:
        return max(time.time() - age, 0)
    try:
        date = datetime.fromisoformat(written)
    except ValueError:
        raise ValueError(
            "write an age such as 45m, 12h, 30d or 2w, or a date such as 2026-01-31"
        ) from None
    seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    if seconds > time.time():
        raise ValueError("that date lies in the future")
    return seconds
