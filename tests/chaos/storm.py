"""Faults at random moments under load, then the audit. `make chaos` runs the long form."""

import argparse
import json
import random
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.chaos.faults import RUN_REPLIES, Faults, add_persona
from tests.chaos.load import PERSONAS, Load
from tests.chaos.rig import Rig
from tests.support import voices
from tests.support.servers import eventually

UNFINISHED = """
    SELECT id FROM voicedrift_reply WHERE state IN ('pending', 'recovering')
    UNION ALL SELECT id FROM voicedrift_build WHERE state = 'building'
    UNION ALL SELECT id FROM voicedrift_run WHERE state IN ('reading', 'scoring')
    UNION ALL SELECT id FROM voicedrift_delivery WHERE state = 'pending'
"""


def storm(rig, *, seed, rounds, replies, per_second):
    """Each round has every kind of fault once. Returns what was measured."""
    chance = random.Random(seed)
    for receiver in rig.receivers:
        rig.insist("POST", "/webhooks", json={"url": receiver.url, "allow_private": True})
    for name, action in PERSONAS.items():
        add_persona(rig, name, action)
    faults, pauses = Faults(rig, chance), defaultdict(list)
    with Load(rig, seed, per_second) as load:
        for _ in range(rounds):
            for fault in chance.sample(faults.kinds(), len(faults.kinds())):
                time.sleep(chance.uniform(0, 2))
                fault()
                pauses[fault.__name__].append(_seconds_until_scoring(rig))
        eventually(lambda: len(load.accepted) >= replies, 3600)
        calm = time.monotonic()
        faults.send_poison()
    eventually(lambda: rig.query("SELECT id FROM voicedrift_reply WHERE state = 'failed'"), 600)
    poison_seconds = time.monotonic() - calm
    eventually(lambda: _is_quiet(rig), 600)
    return {
        "faults": sum(map(len, pauses.values())) + 1,
        "seconds until a fresh verdict, worst": {k: round(max(v), 1) for k, v in pauses.items()},
        "seconds stalled by a frozen commit, worst": round(max(faults.stalls, default=0), 1),
        "seconds to give up on the crashing reply": round(poison_seconds),
        "seconds until nothing was left to do": round(time.monotonic() - calm),
        **_audit_replies(rig, load, faults),
        **_audit_webhooks(rig),
        **_audit_builds_and_runs(rig),
    }


def _seconds_until_scoring(rig):
    began = time.monotonic()
    rig.insist("POST", "/personas/warns/replies", json={"text": voices.IN_VOICE[0], "timeout": 3})
    return time.monotonic() - began


def _is_quiet(rig):
    time.sleep(0.5)
    return not (rig.redis and rig.redis.client.hlen("voicedrift:inbox")) and not rig.query(
        UNFINISHED
    )


def _audit_replies(rig, load, faults):
    assert load.errors == []
    rows = rig.query("SELECT id, state, outcome, score FROM voicedrift_reply")
    stored = {row.id: row for row in rows}
    missing = load.accepted.keys() - stored.keys()
    excused = {key for key in faults.wiped if load.accepted.get(key) == "broker"}
    assert missing <= excused, f"lost: {sorted(missing - excused)[:10]}"
    failed = rig.query("SELECT id, error FROM voicedrift_reply WHERE state <> 'done'")
    bystanders = [row for row in failed if row.id not in faults.poison]
    assert len(failed) - len(bystanders) == len(faults.poison)
    # A reply that was at four crashes by bad luck fails too, visibly. Anything else is a fault.
    assert all("crashed" in row.error for row in failed) and len(bystanders) <= 2, failed
    for key, told in load.answered.items():
        assert (stored[key].outcome, stored[key].score) == told
    outcomes = Counter(row.outcome for row in rows if row.outcome)
    [counted] = rig.query("SELECT sum(replies), sum(alerts) FROM voicedrift_tally")
    assert tuple(counted) == (outcomes.total(), outcomes.total() - outcomes["shipped"])
    return {
        "replies accepted": len(load.accepted),
        "other replies that failed visibly": len(bystanders),
        "repairs of Redis's log": faults.repairs,
        "submitted replies that wipes and repairs of Redis took": len(missing),
        "outcomes": dict(outcomes),
    }


def _audit_webhooks(rig):
    alerts = rig.query("SELECT id FROM voicedrift_reply WHERE outcome <> 'shipped'")
    repeats = 0
    for receiver in rig.receivers:
        webhook_ids = defaultdict(list)
        for each in receiver.received:
            if each.event["type"].startswith("reply."):
                webhook_ids[each.event["data"]["id"]].append(each.headers["webhook-id"])
        assert webhook_ids.keys() == {row.id for row in alerts}
        assert all(len(set(ids)) == 1 for ids in webhook_ids.values())
        repeats += sum(len(ids) - 1 for ids in webhook_ids.values())
    assert alerts
    assert rig.query("SELECT id FROM voicedrift_delivery WHERE state <> 'delivered'") == []
    return {"alerts, each at both endpoints": len(alerts), "repeated attempts": repeats}


def _audit_builds_and_runs(rig):
    builds = rig.query("SELECT persona, version, state, error FROM voicedrift_build")
    versions = rig.query(
        "SELECT persona, version FROM voicedrift_fingerprint WHERE origin = 'build'"
    )
    finished = [tuple(row[:2]) for row in builds if row.state == "finished"]
    assert sorted(finished) == sorted(map(tuple, versions))
    runs = rig.query("SELECT id, state, error FROM voicedrift_run")
    assert all(row.error for row in [*builds, *runs] if row.state != "finished")
    for run in (run for run in runs if run.state == "finished"):
        lines = rig.insist("GET", f"/runs/{run.id}/results").text.splitlines()
        assert [json.loads(line)["id"] for line in lines] == list(map(str, range(RUN_REPLIES)))
    return {
        "builds": dict(Counter(row.error or row.state for row in builds)),
        "runs": dict(Counter(row.error or row.state for row in runs)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--replies", type=int, default=100_000)
    parser.add_argument("--per-second", type=int, default=300)
    options = vars(parser.parse_args())
    embedded = options.pop("embedded")
    with (
        TemporaryDirectory() as folder,
        Rig(Path(folder), embedded=embedded, quick=False, disk_megabytes=2000) as rig,
    ):
        print(json.dumps(storm(rig, **options), indent=2))


if __name__ == "__main__":
    main()
