"""Submitted replies wait in a backlog of their own, and no caller's deadline hangs on a queue."""

import pytest

from tests.support import voices
from tests.support.servers import eventually
from tests.support.services import request, rows
from voicedrift import Client
from voicedrift.broker.inbox import MemoryInbox, Place, RedisInbox, Ticket
from voicedrift.models import Event, Reply
from voicedrift.recovery import service as recovery_service
from voicedrift.replies import scoring


@pytest.mark.parametrize("kind", ["memory", "redis"])
def test_only_the_first_ticket_of_a_backlog_asks_for_a_task(kind, request):
    inbox = (
        RedisInbox(request.getfixturevalue("redis_server").url)
        if kind == "redis"
        else MemoryInbox()
    )
    tickets = [Ticket.issue(0) for _ in range(20)]
    places = [inbox.put(ticket, b"{}") for ticket in tickets]
    assert places == [Place.OWN_TASK] * 16 + [Place.FIRST_IN_BACKLOG] + [Place.IN_BACKLOG] * 3
    assert inbox.put(Ticket.issue(5), b"{}") is Place.OWN_TASK
    assert inbox.take_backlog(3) == (tickets[16:19], True)
    assert inbox.take_backlog(3) == (tickets[19:], False)
    assert len(inbox.tickets()) == 21
    assert inbox.put(Ticket.issue(0), b"{}") is Place.FIRST_IN_BACKLOG


def test_check_overtakes_a_backlog_which_is_still_scored_whole(distributed, configure, add_persona):
    configure(VOICEDRIFT_DATABASE_URL=distributed.env["VOICEDRIFT_DATABASE_URL"])
    add_persona()
    client = Client(distributed.env["VOICEDRIFT_BROKER_URL"])
    for number in range(3000):
        client.submit("moss", voices.IN_VOICE[0], f"r{number}", timeout=60)
    distributed.start("worker", "--queue", "live")
    client.check("moss", voices.DRAFT, "waited", timeout=120)
    eventually(lambda: len(rows(Reply, Reply.state == "done")) == 3001)
    order = [row.id for row in sorted(rows(Reply), key=lambda row: row.created_at)]
    assert order.index("waited") < 2000


def test_a_caller_who_is_out_of_time_gets_the_draft_once(db, llm, add_persona):
    add_persona(action="auto_recover")
    assert scoring.score([request(voices.DRAFT, id="r", seconds=60)])[0].to_recover
    for key in ("r", "r", "never scored"):
        [scored] = scoring.score([request(voices.DRAFT, id=key, seconds=0)])
        assert (scored.answer.outcome, scored.answer.text) == ("warned", voices.DRAFT)
        assert not scored.to_recover
    assert (recovery_service.recover("r"), llm.requests) == (None, [])
    assert len(rows(Event, Event.type == "reply.drifted")) == 2


def test_check_keeps_its_deadline_when_no_worker_takes_the_recovery(
    distributed, configure, add_persona
):
    configure(VOICEDRIFT_DATABASE_URL=distributed.env["VOICEDRIFT_DATABASE_URL"])
    add_persona(action="auto_recover")
    distributed.start("worker", "--queue", "live")
    client = Client(distributed.env["VOICEDRIFT_BROKER_URL"])
    client.check("moss", voices.IN_VOICE[0], timeout=120)
    verdict = client.check("moss", voices.DRAFT, timeout=8)
    assert (verdict.outcome, verdict.recovery) == ("warned", scoring.TOO_LATE)
