"""stream the log ─ chunks ─ summary"""

from voicedrift.broker.queues import BULK
from voicedrift.runs import chunks
from voicedrift.tasks.app import task
from voicedrift.tasks.webhooks import deliver_webhooks


@task(BULK, expires=60)
def rescore_chunk() -> str:
    """Takes whichever chunk is next, so a backfill never queues up in front of a build."""
    taken = chunks.score_next()
    if taken is None:
        return "nothing to take"
    if taken.ended_run:
        deliver_webhooks.delay()
    # Two, so that the work spreads to every worker with room. The spare ones end at once.
    rescore_chunk.delay()
    rescore_chunk.delay()
    if taken.error:
        raise type(taken.error)(f"Chunk {taken.id}: {taken.error}")
    return f"scored chunk {taken.id}"
