"""Driving the services in this process, step by step as the tasks would."""

from sqlmodel import select, update

from tests.support import voices
from voicedrift.models.database import reading, writing
from voicedrift.personas import builds, members, reducer
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import scoring
from voicedrift.replies import service as reply_service
from voicedrift.schemas import ContractChange, Sources, Submission


def request(text, persona="moss", seconds=None, **fields):
    return scoring.Request(Submission.of(persona, text=text, **fields), seconds)


def answer(text, persona="moss", **fields):
    """A reply's verdict or error, after its recovery if it gets one."""
    asked = request(text, persona, **fields)
    [scored] = scoring.score([asked])
    return recovery_service.recover(asked.reply.id) if scored.to_recover else scored.answer


def retried(reply_id):
    [(_, scored)] = reply_service.retry(reply_id)
    return scored.answer


def finish(build_id):
    for member_id in members.waiting(build_id):
        members.make(member_id)
    reducer.reduce(build_id)
    return builds.status(build_id)


def build(name="moss", contract=None, **sources):
    return finish(builds.add(name, sources_of(**sources), ContractChange(**contract or {})))


def sources_of(examples=(), **sources):
    return Sources(examples=[{"text": text} for text in examples] or None, **sources)


def build_from_examples(name="moss", **contract):
    return build(name, contract, examples=voices.EXAMPLES)


def rows(model, *conditions):
    with reading() as db:
        return list(db.exec(select(model).where(*conditions)))


def change(model, *conditions, **values):
    with writing() as db:
        db.exec(update(model).where(*conditions).values(values))
