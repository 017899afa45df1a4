"""A run finds the episodes that live traffic would, whatever the order of its log."""

import json
import random
import re

import pytest

from tests.runs.steps import BAD, GOOD, rescore
from tests.support import services
from voicedrift.chatlogs import open_log
from voicedrift.models import Event
from voicedrift.replies import slow_drift as live
from voicedrift.runs.findings import findings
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


def rescore_file(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    with open_log(path) as source:
        return rescore(source)


@pytest.mark.parametrize("role", [{}, {"role": "assistant"}])
@pytest.mark.parametrize("field", ["timestamp", "turn"])
@pytest.mark.parametrize("order", [list, reversed, lambda log: random.Random(1).sample(log, 17)])
def test_turns_are_right_for_a_file_in_any_order(moss, tmp_path, order, field, role):
    log = log_of({"slides": "g-ggbbbb", "slips": "ggggbgggg"}, field)
    run_id = rescore_file(tmp_path / "log.jsonl", (reply | role for reply in order(log)))
    total, [talk] = slow_drift(run_id)
    assert (total, talk.id, talk.judged, talk.alerts) == (1, "slides", 7, 4)
    assert [talk.examples[name].reply.id for name in ("before", "first")] == [
        "slides-4",
        "slides-5",
    ]
    assert [turn for turn, score in talk.scores if score > 0.3] == [5, 6, 7, 8]
    assert [share.alerts for share in findings(run_id).turns] == [0, 0, 0, 0, 2, 1, 1, 1, 0]
    assert "drifts from turn 5" in render(run_id)


def test_replies_of_one_minute_are_read_upwards_in_a_newest_first_log(moss, tmp_path):
    log = log_of({"c": "gggbbb"})
    log = [reply | {"date": f"2026-03-01 10:0{n // 2}"} for n, reply in enumerate(log)]
    [talk] = slow_drift(rescore_file(tmp_path / "log.jsonl", log[::-1])).conversations
    assert (talk.drifts_from, talk.examples["first"].reply.id) == (4, "c-4")


def test_a_logs_own_turns_outrank_its_clock(moss, tmp_path):
    log = log_of({"c": "gggbbb"}, "turn")
    log = [reply | {"turn": reply["turn"] + 6, "ts": 1.7e9 - reply["turn"]} for reply in log]
    assert "drifts from turn 10" in render(rescore_file(tmp_path / "log.jsonl", log))


@pytest.mark.parametrize(("count", "said", "named"), [(12, "12", 12), (210, "20 of 210", 200)])
def test_the_report_names_the_longest_drifts_and_the_way_to_the_rest(moss, count, said, named):
    talks = {f"talk{n}": "gbbb" + "b" * (n == 7) for n in range(count)}
    page = " ".join(render(rescore(log_of(talks))).split())
    assert f"> {said} conversations that left" in page
    names = re.findall(r"(?:<summary> |<td>)<bdi>(talk\d+)", page)
    assert (names[0], len(set(names))) == ("talk7", named)
    assert ("--out verdicts.csv" in page) == (count > 20)
