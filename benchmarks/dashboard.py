"""How long the dashboard's pages, the API's lists and /metrics take over a full database.

    python -m benchmarks.dashboard --verdicts 1000000

The verdicts are made up and written directly. They span 30 days, one in twenty is an alert, and
one persona has half of them, with one in a hundred labelled. Pages are opened with an admin key,
and with review keys that are limited to some personas. Times are of whole HTTP requests to a real
`voicedrift serve`.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

from sqlmodel import update

from tests.support import voices
from tests.support.receiver import Receiver
from tests.support.servers import PostgresServer
from tests.support.system import System
from tests.web.serving import Server
from tests.web.visiting import ServerVisitor, new_key
from voicedrift import Fingerprint
from voicedrift.models import Delivery, Persona, Reply, ReplyRecord
from voicedrift.models.database import database, writing
from voicedrift.personas.fingerprints import add_version
from voicedrift.replies import reason_kinds, store
from voicedrift.settings import settings
from voicedrift.webhooks import events
from voicedrift.webhooks import service as webhook_service

TARGET_MS = 300
_DAYS, _TURNS, _LONG_TURNS, _BATCH = 30, 8, 1000, 5000
_BLANK = vars(ReplyRecord(id="", digest="0" * 24, persona="", said_at=0, created_at=0, state=""))
_REASONS = ["assistant-speak: “Let me know if you need help.”", "wording unlike this voice"]
_FIRST_DAY = datetime.now(UTC) - timedelta(_DAYS - 1)
_PAGES = [
    "/",
    "/?page=20",
    "/?find=7",
    "/personas/busy",
    "/personas/busy?period=quarter",
    "/personas/quiet-1",
    "/personas/busy/threshold?threshold=0.2",
    "/personas/quiet-1/threshold",
    "/personas/busy/try",
    "/personas/busy/contract",
    "/personas/busy/review",
    "/personas/busy/episodes",
    "/personas/busy/episodes?type=persona.drifted",
    "/alerts",
    "/alerts?show=all",
    # No reply is blocked or has this reason, which is the hardest to find out.
    "/alerts?show=blocked",
    "/alerts?reason=therapy",
    "/alerts?show=warned&reason=therapy",
    "/alerts?persona=busy&show=blocked",
    "/alerts?persona=busy&reason=therapy",
    "/alerts?persona=busy&show=all",
    "/alerts?persona=busy&show=shipped",
    f"/alerts?persona=busy&until={_FIRST_DAY:%Y-%m-%d}",
    "/alerts?persona=quiet-1",
    "/conversation?persona=busy&id=long",
    "/find?id=long",
    "/find?id=unknown",
    "/reply?id=first",
    "/failures",
    "/logs",
    "/add-persona",
]
_FORMS = {
    "/personas/busy/try": {"text": voices.DRAFT},
    "/personas/busy/review": {},
    "/label?id=first&next=/alerts": {"voice": "in"},
    "/personas/busy/threshold": {"threshold": 0.3},
    "/personas/busy/contract": {"threshold": 0.3, "forbid": "synergy"},
}
_LIMITS = [["quiet-1"], ["busy", "quiet-1*"], ["quiet-*"], ["nobody-*"]]
_LIMITED_PAGES = ["/", "/alerts?show=all", "/alerts?show=blocked", "/alerts?reason=therapy"]
_LISTS = [
    "/v1/personas",
    "/v1/personas/busy",
    "/v1/verdicts",
    "/v1/verdicts?persona=quiet-1",
    "/v1/verdicts?conversation_id=long",
    "/v1/verdicts?outcome=blocked",
    f"/v1/verdicts?until={_FIRST_DAY:%Y-%m-%dT%H:%M}",
    "/v1/alerts",
    "/v1/alerts?persona=busy",
    "/v1/episodes",
    "/v1/episodes?persona=quiet-1",
    "/v1/conversations",
    "/v1/conversations?persona=busy",
    "/v1/personas/busy/conversations/long",
    "/v1/failures",
    "/v1/runs",
    "/v1/webhooks",
    "/v1/deliveries",
    "/v1/deliveries?state=dead",
    "/metrics",
]


def _verdicts(count, names):
    pick, now = random.Random(0), time.time()
    for number in range(count):
        if number < _LONG_TURNS:
            persona, conversation = "busy", "long"
        elif number % _TURNS == 0:
            persona = "busy" if pick.random() < 0.5 else pick.choice(names)
            conversation = f"{pick.getrandbits(64):016x}"
        at, alert = now - _DAYS * 86400 * (1 - number / count), pick.random() < 0.05
        score = pick.uniform(0.3, 1) if alert else pick.uniform(0, 0.3)
        row = _BLANK | {
            "id": f"{pick.getrandbits(128):032x}" if number else "first",
            "persona": persona,
            "conversation_id": conversation,
            "said_at": at,
            "created_at": at,
            "state": "done",
            "fingerprint_version": 1,
            "score": score,
            "voice_score": score,
            "distance": 0.5,
            "threshold": 0.3,
            "outcome": "shipped",
            "digest": f"{pick.getrandbits(96):024x}",
            "label": not alert if persona == "busy" and pick.random() < 0.01 else None,
            "user_message": "How late in the year can I still sow these, do you think?",
            "draft": pick.choice(voices.EXAMPLES),
        }
        if alert:
            row |= {"alerted_at": at, "outcome": "warned", "draft": voices.DRAFT}
            row |= {"reasons": _REASONS, "reason_kinds": reason_kinds.bits(_REASONS)}
        if alert and persona == "busy":
            row |= {"outcome": "recovered", "recovery": "The rewrite is in voice and ships."}
            row |= {"rewrite": voices.REWRITE, "rewrite_score": 0.1, "rewrite_distance": 0.4}
        yield row


def _episode(row):
    persona, conversation = row["persona"], row["conversation_id"]
    data = {"first_reply_id": row["id"], "alarm_reply_id": row["id"], "scores": [row["score"]]}
    return events.NewEvent("conversation.drifted", row["id"], data, persona, conversation)


def fill(verdicts, personas, webhook_url):
    names = ["busy", *(f"quiet-{number}" for number in range(1, personas))]
    fingerprint = Fingerprint.from_replies(voices.EXAMPLES)
    with writing() as db:
        for name in names:
            db.add(persona := Persona(name=name))
            add_version(db, persona, fingerprint, origin="build", prompt=None)
    webhook_service.add(webhook_service.NewEndpoint(url=webhook_url, allow_private=True))
    rows = _verdicts(verdicts, names)
    while batch := list(islice(rows, _BATCH)):
        with writing() as db:
            db.connection().execute(Reply.__table__.insert(), batch)
            store.conclude(db.connection(), [ReplyRecord(**row) for row in batch])
            events.announce(
                db.connection(), [_episode(row) for row in batch if row["score"] > 0.86]
            )
    with writing() as db:
        db.exec(update(Delivery).values(state="delivered", due_at=None))
    if not database().is_sqlite:
        with database().engine.connect() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")  # As autovacuum would have by now.
    database().engine.dispose()


def _requests(server):
    """Each request's name, and the function that makes it."""

    def visitor(key):
        browser = ServerVisitor(server.url)
        browser.sign_in(key)
        return browser

    admin = visitor(server.key)
    for path in _PAGES:
        yield f"GET  {path}", partial(admin.get, path)
    token = {"token": admin.token()}
    for path, form in _FORMS.items():  # Each with the page that it leads to.
        yield f"POST {path}", partial(admin.post, path, data=form | token)
    for personas in _LIMITS:
        reviewer = visitor(new_key("review", personas).key)
        for path in _LIMITED_PAGES:
            yield f"GET  {path} as {', '.join(personas)}", partial(reviewer.get, path)
    for path in _LISTS:
        yield f"GET  {path}", partial(server.http.get, path)


def measure(server, repeats):
    """Prints a line for each request, and returns the highest median."""
    print(f"{'':<56}{'first':>8}{'median':>8}{'worst':>8}  (ms)")
    medians = []
    for name, request in _requests(server):
        times = []
        for _ in range(repeats):
            began = time.perf_counter()
            request().raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
        medians.append(statistics.median(times))
        miss = f"  over {TARGET_MS}" * (medians[-1] > TARGET_MS)
        print(f"{name:<56}{times[0]:8.0f}{medians[-1]:8.0f}{max(times):8.0f}{miss}")
    return max(medians)


def run(kind, options):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="voicedrift-benchmark-"))
        url = f"sqlite:///{folder}/voicedrift.db"
        if kind == "postgresql":
            url = stack.enter_context(PostgresServer()).new_database()
        os.environ.update(VOICEDRIFT_DATABASE_URL=url, VOICEDRIFT_EMBEDDER="local")
        settings.cache_clear()
        print(f"\n{kind}: {options.verdicts:,} verdicts of {options.personas:,} personas")
        fill(options.verdicts, options.personas, stack.enter_context(Receiver()).url)
        system = stack.enter_context(System(folder, VOICEDRIFT_DATABASE_URL=url))
        slowest = measure(Server(system), options.repeats)
        print(f"Slowest median: {slowest:.0f} ms. Target: under {TARGET_MS} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--personas", type=int, default=1000, help="At least 2.")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], help="Default: both.")
    options = parser.parse_args()
    for kind in [options.database] if options.database else ["sqlite", "postgresql"]:
        run(kind, options)


if __name__ == "__main__":
    main()
