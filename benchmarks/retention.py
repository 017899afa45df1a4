"""Live latency while `VOICEDRIFT_RETENTION` works off a backlog of old replies."""

import time

from benchmarks.replies import distinct
from benchmarks.stage import Stage
from benchmarks.timing import latencies, percentile, table
from tests.support import voices
from tests.support.servers import eventually

OLD = 300_000
# The ids are scattered over their index, as random ones are.
_FILL = f"""
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {OLD})
    INSERT INTO voicedrift_reply
        (id, digest, persona, said_at, created_at, state, draft, leased_until, crashes)
    SELECT (i * 613 - i * 613 / 1000 * 1000) || '-' || i, '', 'old', i, i, 'done',
        '{voices.IN_VOICE[0].replace("'", "")}', 0, 0
    FROM n
"""


def _left(stage):
    return stage.scalar("SELECT count(*) FROM voicedrift_reply WHERE persona = 'old'")


def _measure(stage, retention):
    stage.system.env["VOICEDRIFT_RETENTION"] = retention
    with stage.workers("live", "webhooks", "bulk", "schedule"), stage.server() as http:

        def score(text):
            http.post("/personas/moss/replies", json={"text": text}).raise_for_status()

        score(voices.DRAFT)
        eventually(lambda: not retention or _left(stage) < OLD)
        before, began = _left(stage), time.monotonic()
        found = latencies(score, distinct(600), 0.005)
        after = _left(stage)
        assert after, "the backlog must outlast the measurement"
        rate = (before - after) / (time.monotonic() - began)
    return [percentile(found, 0.5), percentile(found, 0.99), found[-1], rate]


def main():
    rows = []
    for name, embedded in (("SQLite", True), ("PostgreSQL", False)):
        with Stage(embedded=embedded) as stage:
            stage.scalar(_FILL)
            rows += [[f"{name}, {age or 'off'}", *_measure(stage, age)] for age in ("", "30d")]
    table("A reply over HTTP, in milliseconds", ["", "p50", "p99", "most", "deleted/s"], rows)
