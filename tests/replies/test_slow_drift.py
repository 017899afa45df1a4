import random
import time

import pytest

from tests.support import voices
from tests.support.services import change, request, rows
from voicedrift.models import Event, Reply
from voicedrift.operations import purge
from voicedrift.personas import queries as persona_queries
from voicedrift.replies import scoring, slow_drift

STEADY = voices.IN_VOICE * 3
DRIFTED = voices.OFF_VOICE * 2


def watch():
    while slow_drift.watch(wait=False)[1]:
        pass


def say(texts, conversation=None):
    scoring.score([request(text, conversation_id=conversation) for text in texts])
    watch()


def announced(kind):
    return [event.data for event in rows(Event, Event.type == kind)]


def test_a_conversation_is_announced_once_for_each_episode(db, add_persona):
    add_persona()
    for text in STEADY:
        say([text], "c")
    assert announced("conversation.drifted") == []
    for text in DRIFTED:
        say([text], "c")
    assert len(announced("conversation.drifted")) == 1
    say(STEADY * 2 + DRIFTED, "c")
    assert sorted(data["episode"] for data in announced("conversation.drifted")) == [1, 2]


@pytest.mark.parametrize("seed", range(3))
def test_replies_out_of_order_or_twice_give_the_same_episodes(add_persona, seed):
    add_persona()
    for name in ("ordered", "shuffled"):
        batch = [
            request(text, id=f"{name}-{turn}", conversation_id=name, turn=turn)
            for turn, text in enumerate(STEADY + DRIFTED + STEADY * 2 + DRIFTED)
        ]
        if name == "shuffled":
            batch = random.Random(seed).sample(batch * 2, len(batch) * 2)
        for each in batch:
            scoring.score([each])
            watch()
    found = announced("conversation.drifted")
    by_name = {
        name: sorted(data["episode"] for data in found if data["conversation_id"] == name)
        for name in ("ordered", "shuffled")
    }
    assert by_name == {"ordered": [1, 2], "shuffled": [1, 2]}


def test_a_persona_is_announced_once_for_each_episode(db, add_persona):
    add_persona()
    say(STEADY * 20)
    assert announced("persona.drifted") == []
    for _ in range(4):
        say(DRIFTED * 10)
    assert len(announced("persona.drifted")) == 1
    assert persona_queries.detail("moss").drifting_since
    say(STEADY * 60)
    assert persona_queries.detail("moss").drifting_since is None
    say(DRIFTED * 30)
    assert len(announced("persona.drifted")) == 2


def test_an_episode_longer_than_the_window_is_still_one(add_persona, monkeypatch):
    monkeypatch.setattr(slow_drift.episodes, "PERSONA_WINDOW", 300)
    add_persona()
    for texts in [DRIFTED * 20, DRIFTED * 50, DRIFTED * 10] + [STEADY * 5 + DRIFTED[:1]] * 6:
        say(texts)
    assert len(announced("persona.drifted")) == 1


def test_after_a_purge_by_age_each_episode_is_still_announced_once(db, add_persona):
    add_persona()
    say(DRIFTED + STEADY * 2, "c")
    cutoff = time.time()
    say(DRIFTED, "c")
    purge.purge(purge.Selection(before=cutoff), rewrite=False)
    [second] = announced("conversation.drifted")
    say(DRIFTED, "c")
    assert announced("conversation.drifted") == [second]
    say(STEADY * 2 + DRIFTED, "c")
    assert sorted(data["episode"] for data in announced("conversation.drifted")) == [2, 3]


def test_an_episode_that_outlives_its_purged_event_is_not_announced_again(db, add_persona):
    add_persona()
    say(DRIFTED, "c")
    cutoff = time.time()
    say(DRIFTED, "c")
    purge.purge(purge.Selection(before=cutoff), rewrite=False)
    say(DRIFTED, "c")
    assert announced("conversation.drifted") == []
    say(STEADY * 2 + DRIFTED, "c")
    assert [data["episode"] for data in announced("conversation.drifted")] == [2]


def test_an_episode_announced_before_replies_had_numbers_is_known_by_its_event(add_persona):
    add_persona()
    say(DRIFTED, "c")
    change(Reply, episode=None)
    say(DRIFTED, "c")
    assert len(announced("conversation.drifted")) == 1


def test_replies_dated_ahead_do_not_hide_a_later_drift(add_persona):
    add_persona()
    scoring.score([request(text, timestamp=time.time() + 365 * 86400) for text in STEADY * 30])
    say(DRIFTED * 30)
    assert persona_queries.detail("moss").drifting_since
