"""The way from the inbox to the database, with the tasks' own steps and no worker."""

from threading import Event

import pytest

from tests.support import voices
from tests.support.services import rows
from voicedrift.broker.inbox import MemoryInbox, Ticket
from voicedrift.models import Reply
from voicedrift.schemas import Submission
from voicedrift.tasks import scoring, sweep


@pytest.fixture
def inbox(add_persona, monkeypatch):
    add_persona()
    empty = MemoryInbox()
    monkeypatch.setattr(scoring, "inbox", empty)
    monkeypatch.setattr(sweep, "inbox", empty)
    monkeypatch.setattr(sweep, "RESEND_SECONDS", -1)
    return empty


def put(inbox, reply_id, timeout=0, **unchecked):
    ticket = Ticket.issue(timeout)
    reply = Submission.of("moss", text=voices.EXAMPLES[0], id=reply_id)
    inbox.put(ticket, reply.model_copy(update=unchecked).model_dump_json().encode())
    return ticket


def test_a_caller_whose_task_was_lost_is_told_to_ask_again(inbox):
    ticket = put(inbox, "lost", timeout=120)
    sweep._adopt_forgotten_tickets(queued=0)
    assert inbox.wait(ticket, 0, Event()) == [None]
    assert ([row.id for row in rows(Reply)], inbox.tickets()) == (["lost"], [])


def test_an_unreadable_reply_stays_in_the_inbox_and_holds_up_no_other(inbox, caplog):
    unreadable = put(inbox, "unreadable", turn=-1, text="a secret")
    [], [(_, scored)] = scoring._score([unreadable, put(inbox, "scored")])
    assert scored.answer.outcome == "shipped"
    put(inbox, "adopted")
    sweep._adopt_forgotten_tickets(queued=0)
    assert {row.id for row in rows(Reply)} == {"scored", "adopted"}
    assert inbox.tickets() == [unreadable]
    assert "cannot be read" in caplog.text and "secret" not in caplog.text
