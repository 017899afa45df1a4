"""fan-out ─ 50 x (generate, embed) ─ chord ─ reduce ─ activate version"""

from voicedrift.broker.queues import BULK
from voicedrift.broker.sending import about, or_leave_to_sweep
from voicedrift.errors import WorkFailed
from voicedrift.personas import builds, members, reducer
from voicedrift.tasks.app import task
from voicedrift.tasks.chords import fan_out
from voicedrift.tasks.webhooks import deliver_webhooks


def start_build(build_id: str) -> builds.BuildStatus:
    """Publish a stored build, for a caller that does not wait for it."""
    build = builds.status(build_id)
    with or_leave_to_sweep():
        build_fingerprint.apply_async((build_id,), argsrepr=about(build.persona, build_id))
    return build


@task(BULK)
def build_fingerprint(build_id: str) -> None:
    """Also how the sweep mends a broken chord: a new one, of the members still to do."""
    waiting = members.waiting(build_id)
    if waiting is None:
        return
    persona = builds.status(build_id).persona
    fan_out(make_member, waiting, reduce_fingerprint, build_id, persona)


@task(BULK, ignore_result=False)
def make_member(member_id: str) -> None:
    if error := members.make(member_id):
        raise WorkFailed(error)


@task(BULK)
def reduce_fingerprint(build_id: str) -> None:
    reducer.reduce(build_id)
    deliver_webhooks.delay()
    if error := builds.status(build_id).error:
        raise WorkFailed(error)
