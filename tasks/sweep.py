"""The periodic tasks. Any number of schedules may send them."""

import time
from functools import cache

from celery import chain

from voicedrift.broker.depth import waiting
from voicedrift.broker.inbox import Ticket
from voicedrift.broker.queues import BULK, LIVE, LLM, UPKEEP, WEBHOOKS
from voicedrift.broker.sending import send_backlog_task
from voicedrift.coordination.leases import RESEND_SECONDS
from voicedrift.operations import sweep
from voicedrift.operations.retention import Retention
from voicedrift.personas import settling
from voicedrift.replies import service as reply_service
from voicedrift.replies import slow_drift
from voicedrift.runs import scorer
from voicedrift.runs import service as run_service
from voicedrift.settings import settings
from voicedrift.tasks.app import app, task
from voicedrift.tasks.fingerprint import build_fingerprint
from voicedrift.tasks.rescore import rescore_chunk
from voicedrift.tasks.scoring import inbox, recover_reply, score_reply, submissions
from voicedrift.tasks.trials import run_trial
from voicedrift.tasks.webhooks import deliver_webhooks
from voicedrift.trials import service as trial_service
from voicedrift.webhooks import deliveries

# Behind a longer queue, work is late rather than lost, and sending it again would only add to it.
_SHORT_QUEUE = 200
_retention = cache(Retention)


# Without events: sixty of these a minute would bury every other task in Flower.
@task(UPKEEP, expires=10, send_events=False)
def sweep_overdue() -> None:
    lengths = waiting(app)
    has_room = {queue: length < _SHORT_QUEUE for queue, length in lengths.items()}
    _adopt_forgotten_tickets(queued=lengths[LIVE])
    if (backlog := inbox.backlog()) and lengths[LIVE] - backlog < _SHORT_QUEUE:
        send_backlog_task(app)
    if lengths[LIVE] < 2 * settings().max_backlog:
        # A few even then, or lasting overload would starve the replies that a crash left behind.
        for reply_id in sweep.replies_to_score(sweep.AT_MOST if has_room[LIVE] else 50):
            score_reply.delay(stored=reply_id)
    if has_room[LLM]:
        for reply_id in sweep.replies_to_recover():
            chain(recover_reply.si(reply_id), deliver_webhooks.si(), app=app).delay()
    trial_service.remove_abandoned()
    if has_room[BULK]:
        for trial_id in sweep.trials():
            run_trial.delay(trial_id)
        for build_id in sweep.builds():
            build_fingerprint.delay(build_id)
        if scorer.due():
            rescore_chunk.delay()
        if settings().retention:
            delete_old_replies.delay()
    run_service.close_overdue()
    if has_room[WEBHOOKS] and (due := deliveries.due_endpoints()):
        deliver_webhooks.delay(*due)


def _adopt_forgotten_tickets(queued: int) -> None:
    """The newest tickets are the ones still in the queue. Of the rest, the old ones were lost."""
    cutoff, taken = time.time() - RESEND_SECONDS, sorted(inbox.tickets(), reverse=True)[queued:]
    late = [ticket for ticket in reversed(taken) if Ticket.read(ticket).issued < cutoff]
    if late and (found := submissions(late[: sweep.AT_MOST])):
        lost = (reply for replies in found.values() for reply in replies)
        reply_service.adopt([reply for reply in lost if not reply.unfinished])
        # A caller who still waits asks again.
        inbox.answer({ticket: [None] * len(replies) for ticket, replies in found.items()})


@task(BULK, expires=10, send_events=False)
def delete_old_replies() -> None:
    if seconds := settings().retention:
        _retention(seconds).advance()


@task(UPKEEP, expires=10, send_events=False)
def watch_slow_drift(wait: bool = True) -> None:
    settling.settle_all()
    due, more = slow_drift.watch(wait=wait)
    if due:
        deliver_webhooks.delay()
    if more:
        watch_slow_drift.delay()
