"""stream the log ─ chunks ─ summary"""

from voicedrift.broker.queues import BULK
from voicedrift.services.rescoring import chunks
from voicedrift.tasks import webhooks
from voicedrift.tasks.app import task


@task(BULK, expires=60)
def rescore_chunk() -> str:
    """Takes whichever chunk is next, so a backfill never queues up in front of a build."""
    endpoints = chunks.score_next()
    if endpoints is None:
        return "nothing to take"
    webhooks.wake(endpoints)
    # Two, so that the work spreads to every worker with room. The spare ones end at once.
    rescore_chunk.delay()
    rescore_chunk.delay()
    return "scored"
