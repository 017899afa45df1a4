"""fan-out ─ (50 scenarios, 16 conversations) x each arm ─ chord ─ score, compare"""

from voicedrift.broker.queues import BULK
from voicedrift.errors import WorkFailed
from voicedrift.tasks.app import task
from voicedrift.tasks.chords import fan_out
from voicedrift.trials import dialogues, reducer


@task(BULK)
def run_trial(trial_id: str) -> None:
    """The sweep sends it again, as it does a build."""
    if found := dialogues.waiting(trial_id):
        persona, waiting = found
        fan_out(hold_dialogue, waiting, reduce_trial, trial_id, persona)


@task(BULK, ignore_result=False)
def hold_dialogue(dialogue_id: str) -> None:
    if error := dialogues.hold(dialogue_id):
        raise WorkFailed(error)


@task(BULK)
def reduce_trial(trial_id: str) -> None:
    if error := reducer.reduce(trial_id):
        raise WorkFailed(error)
