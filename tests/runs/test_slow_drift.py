"""A run finds the episodes that live traffic would, whatever the order of its log."""

import json
import random

import pytest

from tests.runs.steps import BAD, GOOD, rescore
from tests.support import services
from voicedrift.chatlogs import open_log
from voicedrift.models import Event
from voicedrift.replies import slow_drift as live
from voicedrift.runs.slow_drift import slow_drift
from voicedrift.web.report import render

TEXTS = {"g": GOOD, "b": BAD, "-": "Okay!"}


def log_of(talks, *fields):
    """Replies of conversations such as "ggbbb", with their ids and the given fields."""
    replies = [
        {
            "text": TEXTS[letter],
            "id": f"{name}-{turn}",
            "conversation_id": name,
            "turn": turn,
            "timestamp": f"2026-03-01T10:{turn:02}:00+00:00",
        }
        for name, letters in talks.items()
        for turn, letter in enumerate(letters, 1)
    ]
    kept = ("text", "id", "conversation_id", *fields)
    return [{name: reply[name] for name in kept} for reply in replies]


@pytest.mark.parametrize("fields", [["turn"], ["timestamp"], ["turn", "timestamp"]])
def test_a_shuffled_log_has_the_episodes_of_live_traffic(moss, fields):
    pick = random.Random(len(fields[0]) + len(fields))
    talks = {f"c{n}": pick.choices("ggbbb-", k=pick.randint(1, 12)) for n in range(12)}
    pick.shuffle(log := log_of(talks, *fields))
    for reply in log:
        services.answer(**reply)
    live.watch(wait=False)
    announced = {
        event.conversation_id: event.data["first_reply_id"]
        for event in services.rows(Event, Event.type == "conversation.drifted")
        if event.data["episode"] == 1
    }
    found = slow_drift(rescore(log))
    assert 1 < found.total == len(announced) < len(talks)
    for talk in found.conversations:
        assert talk.examples["first"].reply.id == announced[talk.id]


@pytest.mark.parametrize("order", [list, reversed, lambda log: random.Random(1).sample(log, 17)])
def test_the_first_drifted_turn_is_right_for_a_file_in_any_order(moss, tmp_path, order):
    log = log_of({"slides": "g-ggbbbb", "slips": "ggggbgggg"}, "timestamp")
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, order(log))))
    with open_log(path) as source:
        run_id = rescore(source)
    total, [talk] = slow_drift(run_id)
    assert (total, talk.id, talk.judged, talk.alerts) == (1, "slides", 7, 4)
    assert [talk.examples[name].reply.id for name in ("before", "first")] == [
        "slides-4",
        "slides-5",
    ]
    assert [turn for turn, score in talk.scores if score > 0.3] == [5, 6, 7, 8]
    assert "drifts from turn 5" in render(run_id)


def test_the_report_shows_the_longest_drifts_and_says_how_many_there_are(moss):
    run_id = rescore(log_of({f"c{n}": "g" + "b" * n for n in range(3, 15)}))
    assert [talk.alerts for talk in slow_drift(run_id).conversations] == [*range(14, 6, -1)]
    assert "8 of 12 conversations" in render(run_id)
