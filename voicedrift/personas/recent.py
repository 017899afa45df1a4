"""What a persona's latest replies would come to under its present fingerprint and contract."""

from pydantic import BaseModel, Field
from sqlmodel import col, select

from voicedrift.errors import VoicedriftError
from voicedrift.models import Reply
from voicedrift.models.database import reading
from voicedrift.personas import contracts, measurement

_REPLIES, _CHARS = 500, 200_000
#: With fewer, a high rate tells nothing.
FEWEST_ALERTS = 5


class RecentTraffic(BaseModel):
    """The latest live replies, scored again where their text is stored."""

    judged: int = 0
    alerts: int = Field(0, description="How many of them would alert now.")
    alert_rate: float | None = None
    false_alarms: int = Field(0, description="Those alerts that a person labelled in voice.")
    warnings: list[str] = []


def high_rate(threshold: float) -> float:
    """Twice what the default threshold flags in voice. A strict one is meant to flag more."""
    return 0.2 if threshold < 0.3 else 0.1


def recent_traffic(name: str) -> RecentTraffic:
    query = select(Reply).where(Reply.persona == name, col(Reply.score).is_not(None))
    with reading() as db:
        snapshot = contracts.snapshots_of(db.connection(), [name])[name]
        rows = db.exec(query.order_by(col(Reply.created_at).desc()).limit(_REPLIES)).all()
    if isinstance(snapshot, VoicedriftError):
        return RecentTraffic()
    snapshot, size = snapshot.replace(settles=False), 0
    rows = [row for row in rows if (size := size + len(row.draft or "")) <= _CHARS]
    texts, distances = [row.draft or "" for row in rows], [row.distance or 0.0 for row in rows]
    judged = []
    for row, new in zip(
        rows, measurement.measure(texts, [snapshot] * len(rows), distances), strict=True
    ):
        if row.draft is None and row.voice_score is not None:
            score = row.voice_score if snapshot.scoring == "voice" else row.distance or 0.0
            judged.append((score > snapshot.threshold, row.label))
        elif not isinstance(new, VoicedriftError) and new.judged:
            judged.append((new.alert, row.label))
    if not judged:
        return RecentTraffic()
    labels = [label for alert, label in judged if alert]
    recent = RecentTraffic(
        judged=len(judged),
        alerts=len(labels),
        alert_rate=len(labels) / len(judged),
        false_alarms=labels.count(True),
    )
    if len(labels) >= max(FEWEST_ALERTS, high_rate(snapshot.threshold) * len(judged)):
        recent.warnings.append(
            f"{recent.alert_rate:.0%} of its latest {recent.judged:,} replies alert. Either the "
            "bot is drifting or these are false alarms: read some, label them, and calibrate."
        )
    return recent
