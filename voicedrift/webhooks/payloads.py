"""The two bodies: one event as JSON, or many as a Slack digest."""

from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any

from voicedrift.models import Reply

_DIGEST_LINES = 30


def standard(kind: str, at: float, data: dict[str, Any], reply: Reply | None) -> dict[str, Any]:
    """`reply` is given only for endpoints that opted in to text."""
    if reply:
        text = reply.verdict().text
        data = data | {"text": text, "draft": reply.draft, "reasons": reply.reasons or []}
    return {"type": kind, "timestamp": datetime.fromtimestamp(at, UTC).isoformat(), "data": data}


def slack(counts: Sequence[tuple[str | None, str, int]]) -> dict[str, Any]:
    """From each persona's number of events of each type."""
    lines = [
        f"• {persona or 'several personas'}: {count:,} × {kind}"
        for persona, kind, count in sorted(counts, key=lambda row: -row[2])
    ]
    if len(lines) > _DIGEST_LINES:
        lines[_DIGEST_LINES:] = [f"…and {len(lines) - _DIGEST_LINES} more lines"]
    total = sum(count for _, _, count in counts)
    text = "\n".join([f"voicedrift: {total:,} new event{'s' * (total != 1)}", *lines])
    # Slack reads &, < and > as markup even with mrkdwn off: a name must not become <!channel>.
    return {"text": escape(text, quote=False), "mrkdwn": False}
