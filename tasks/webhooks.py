"""event ─ webhook"""

from voicedrift.broker.queues import WEBHOOKS
from voicedrift.tasks.app import task
from voicedrift.webhooks import deliveries


# Only a nudge: one that has waited this long has been overtaken by the sweep's.
@task(WEBHOOKS, expires=60)
def deliver_webhooks(*endpoint_ids: str) -> None:
    """The one way out for every event: sends what is due, to these endpoints or to all."""
    due = endpoint_ids or deliveries.due_endpoints()
    for other in due[1:]:
        deliver_webhooks.delay(other)  # A task for each, so that a dead one holds up no other.
    sent = deliveries.deliver(due[0]) if due else deliveries.Sent()
    if sent.more_due:
        deliver_webhooks.delay(due[0])
    if sent.failure:
        raise sent.failure
