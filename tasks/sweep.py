"""The two periodic tasks. Any number of schedules may send them."""

import time

from voicedrift.broker.depth import waiting
from voicedrift.broker.inbox import Ticket
from voicedrift.broker.queues import BULK, LIVE, LLM, UPKEEP, WEBHOOKS
from voicedrift.services import sweep
from voicedrift.services.leases import RESEND_SECONDS
from voicedrift.services.live import replies, slow_drift
from voicedrift.services.personas import settling
from voicedrift.services.rescoring import chunks, runs
from voicedrift.settings import settings
from voicedrift.tasks import webhooks
from voicedrift.tasks.app import app, task
from voicedrift.tasks.fingerprint import build_fingerprint
from voicedrift.tasks.rescore import rescore_chunk
from voicedrift.tasks.scoring import inbox, recover_reply, retry_reply, submissions

# Behind a longer queue, work is late rather than lost, and sending it again would only add to it.
_SHORT_QUEUE = 200


# Without events: sixty of these a minute would bury every other task in Flower.
@task(UPKEEP, expires=10, send_events=False)
def sweep_overdue() -> None:
    lengths = waiting(app)
    has_room = {queue: length < _SHORT_QUEUE for queue, length in lengths.items()}
    _adopt_forgotten_tickets(queued=lengths[LIVE])
    if lengths[LIVE] < 2 * settings().max_backlog:
        # A few even then, or lasting overload would starve the replies that a crash left behind.
        for reply_id in sweep.replies_to_score(sweep.AT_MOST if has_room[LIVE] else 50):
            retry_reply.delay(reply_id)
    if has_room[LLM]:
        for reply_id in sweep.replies_to_recover():
            recover_reply.delay(reply_id)
    if has_room[BULK]:
        for build_id in sweep.builds():
            build_fingerprint.delay(build_id)
        if chunks.due():
            rescore_chunk.delay()
    runs.close_overdue()
    if has_room[WEBHOOKS]:
        webhooks.wake(sweep.endpoints())


def _adopt_forgotten_tickets(queued: int) -> None:
    """The newest tickets are the ones still in the queue. Of the rest, the old ones were lost."""
    cutoff, taken = time.time() - RESEND_SECONDS, sorted(inbox.tickets(), reverse=True)[queued:]
    late = [ticket for ticket in reversed(taken) if Ticket.read(ticket).issued < cutoff]
    if late and (found := submissions(late[: sweep.AT_MOST])):
        replies.adopt(list(found.values()))
        inbox.answer(dict.fromkeys(found))  # A caller who still waits asks again.


@task(UPKEEP, expires=10, send_events=False)
def watch_slow_drift(wait: bool = True) -> None:
    settling.settle_all()
    endpoints, more = slow_drift.watch(wait=wait)
    webhooks.wake(endpoints)
    if more:
        watch_slow_drift.delay()
