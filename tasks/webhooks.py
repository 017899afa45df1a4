"""verdict ─ webhook"""

from collections.abc import Iterable

from voicedrift.broker.queues import WEBHOOKS
from voicedrift.services.webhooks import deliveries
from voicedrift.tasks.app import task


@task(WEBHOOKS)
def deliver_webhooks(endpoint_id: str) -> None:
    if deliveries.deliver(endpoint_id):
        wake([endpoint_id])


def wake(endpoint_ids: Iterable[str]) -> None:
    for endpoint_id in endpoint_ids:
        # Only a nudge: one that waited this long has been overtaken by the sweep's.
        deliver_webhooks.apply_async((endpoint_id,), expires=60)
