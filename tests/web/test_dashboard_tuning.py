"""Trying, labelling, learning and changing a contract, in the dashboard."""

import html
import re

import pytest

from tests.support import voices
from tests.support.services import answer, change, request, rows
from tests.web.visiting import reply_ids, shown, words
from voicedrift.models import Event, Persona, Reply, Tally
from voicedrift.personas import calibration
from voicedrift.replies import review, scoring, trends

CONTRACT = "/personas/moss/contract"


def test_trying_a_reply_stores_nothing_and_calls_no_llm(llm, admin, add_persona):
    add_persona(action="auto_recover")
    text = voices.OFF_VOICE[1]
    page = words(admin.submit("/personas/moss/try", text=text.replace("\n", "\r\n")))
    assert "Too short to judge" in admin.submit("/personas/moss/try", text="Okay!").text
    assert rows(Reply) == rows(Tally) == rows(Event) == llm.requests == []
    change(Persona, action="warn")
    live = answer(text)
    assert f"Off voice Drift score {live.score:.2f} From 0 to 1; lower is more in voice" in page
    assert page.index(live.reasons[0].partition(":")[0]) < page.index("Score it")
    assert "distance" not in page


def test_a_tried_reply_may_reach_the_limit_and_is_kept_when_over_it(admin, add_persona):
    add_persona()
    assert admin.submit("/personas/moss/try", text="🌱" * 100_000).status_code == 200
    response = admin.submit("/personas/moss/try", text="a" * 100_001)
    assert response.status_code == 413 and "a" * 100_001 in response.text


def test_the_preview_counts_what_another_threshold_would_flag(db, admin, add_persona, monkeypatch):
    monkeypatch.setattr(trends, "PREVIEW_VERDICTS", 4)
    add_persona()
    for number, score in enumerate([0.9, 0.1, 0.2, 0.25, 0.6]):
        answer(voices.EXAMPLES[number], id=number)
        change(Reply, Reply.id == str(number), voice_score=score, distance=1.2, label=score < 0.25)
    page = admin.read("/personas/moss/threshold?threshold=0.2")
    assert "At 0.20, 2 of the latest 4 judged replies would alert (50.0%)" in page
    assert "1 more than at 0.30" in page and "Apply 0.20" in page
    assert "In force 1 25.0% 1 of 2 0 of 2" in page
    assert f"would start alerting 0.25 {voices.EXAMPLES[3]}" in page
    change(Persona, scoring="cosine")
    assert "4 of the latest 4" in admin.read("/personas/moss/threshold")


def test_labels_feed_calibration_and_can_be_undone(db, admin, add_persona):
    add_persona()
    answer(voices.DRAFT, id="r")
    for voice, label in [("in", True), ("off", False), ("unsure", None)]:
        assert admin.submit("/label?id=r", voice=voice).status_code == 200
        assert [reply.label for reply in calibration.stored("moss").samples] == [label]


def test_failed_replies_are_announced_and_can_be_retried(db, admin):
    answer(voices.DRAFT, persona="nobody")
    assert "1 reply has failed" in admin.read("/")
    assert "No persona is named 'nobody'" in admin.read("/failures")
    admin.submit("/failures")
    assert rows(Reply)[0].state == "pending" and "has failed" not in admin.read("/")


def test_failures_are_dismissed_one_or_all_which_frees_their_ids(db, admin, add_persona):
    add_persona()
    for name in "abc":
        answer(voices.DRAFT, persona="mos", id=name)
    assert "1 reply dismissed" in words(admin.submit("/failures/dismiss?id=a"))
    assert "2 replies dismissed" in words(admin.press(admin.get("/failures"), "Delete every"))
    assert "failed" not in admin.read("/") and answer(voices.DRAFT, id="a").alert


def test_the_preview_keeps_labels_that_are_older_than_its_sample(
    db, admin, add_persona, monkeypatch
):
    monkeypatch.setattr(trends, "PREVIEW_VERDICTS", 20)
    add_persona()
    for number in range(10):
        answer(voices.DRAFT, id=number)
        admin.submit(f"/label?id={number}", voice="off")
    scoring.score([request(text) for text in voices.EXAMPLES])
    page = admin.read("/personas/moss/threshold")
    assert "10 of 10" in page and "Label some replies" not in page


def test_a_threshold_is_applied_and_undone_to_the_workspaces_default(db, admin, add_persona):
    add_persona()
    answer(voices.DRAFT)
    applied = admin.press(admin.get("/personas/moss/threshold?threshold=0.45"), "Apply 0.45")
    assert "The threshold is now 0.45" in words(applied) and rows(Persona)[0].threshold == 0.45
    assert "The threshold is now 0.30" in words(admin.press(applied, "Undo"))
    assert rows(Persona)[0].threshold is None


def test_a_contract_and_its_rules_are_edited_and_undone(db, admin, add_persona):
    add_persona(rules={"forbid": ["synergy", "Valued customer"], "max_words": 90})
    answer(voices.DRAFT)
    form = {"threshold": "0.3", "action": "block", "no_emoji": "on", "max_words": ""}
    form |= {"forbid": "valued customer\r\n\r\n 30 <days> ", "allow": "This chat is automated."}
    saved = admin.submit(CONTRACT, release="sentence", **form)
    assert 'value="sentence" checked' in saved.text
    assert "Of its latest 1 reply, 1 would have been blocked" in words(saved)
    [persona] = rows(Persona)
    assert (persona.threshold, persona.action, persona.release) == (None, "block", "sentence")
    assert persona.rules == {
        "forbid": ["valued customer", "30 <days>"],
        "allow": ["This chat is automated."],
        "no_emoji": True,
        "max_words": None,
    }
    admin.press(saved, "Undo")
    [persona] = rows(Persona)
    assert (persona.action, persona.rules["max_words"], persona.rules["allow"]) == (None, 90, [])
    assert persona.rules["forbid"] == ["synergy", "Valued customer"] and persona.release == "reply"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"threshold": "2"}, "threshold is not valid"),
        ({"action": "auto_recover"}, "needs an LLM"),
        ({"allow": "Synergy"}, "both forbidden and allowed"),
    ],
)
def test_a_refused_contract_changes_nothing_and_stays_as_typed(admin, add_persona, fields, message):
    add_persona()
    before = rows(Persona)
    response = admin.submit(CONTRACT, forbid="synergy", **fields)
    assert response.status_code == 422 and message in words(response)
    assert "synergy</textarea>" in response.text and rows(Persona) == before


def test_a_round_mixes_alerts_with_replies_that_passed_each_once(db, add_persona):
    add_persona()
    alerts = [voices.plain_reply(seed) for seed in range(15)]
    scoring.score([request(text) for text in [*alerts, *voices.EXAMPLES, "Okay!"] * 2])
    change(
        Reply,
        Reply.draft == alerts[0],
        Reply.id == rows(Reply, Reply.draft == alerts[0])[0].id,
        label=False,
    )
    drawn = rows(Reply, Reply.id.in_(review.draw("moss")))
    assert sorted(reply.outcome for reply in drawn) == ["shipped"] * 10 + ["warned"] * 10
    assert len({reply.draft for reply in drawn} - {alerts[0], "Okay!"}) == 20


def test_a_round_keeps_its_place_while_replies_come_and_go(db, admin, add_persona):
    add_persona()
    texts = {"a": voices.DRAFT, "b": voices.IN_VOICE[0], "c": voices.IN_VOICE[1]}
    for name, text in texts.items():
        answer(text, id=name)
    page, seen = admin.submit("/personas/moss/review"), []
    for at in (1, 2, 3):
        assert f"{at} of 3" in words(page)
        reply_id, action = shown(page)
        seen.append(reply_id)
        answer(voices.plain_reply(at))
        assert shown(admin.get(page.url))[0] == reply_id
        page = admin.submit(action, voice="off" if reply_id == "b" else "in")
    assert sorted(seen) == ["a", "b", "c"]
    assert "False alarms 1 of 1 labelled alert Misses 1 of 2 labelled" in words(page)
    change(Reply, Reply.id == reply_id, id="purged")
    assert "has been purged" in words(admin.follow(page, "Back"))


def test_a_label_in_the_feed_leads_back_to_the_same_replies(db, admin, add_persona):
    add_persona()
    answer(voices.DRAFT, id="r")
    action = re.search(r'action="(/label.*?)"', admin.get("/alerts").text)[1]
    scoring.score([request(voices.DRAFT) for _ in range(30)])
    page = admin.submit(html.unescape(action), voice="off")
    assert reply_ids(page) == ["r"] and f'id="{page.url.fragment}"' in page.text
    assert len(reply_ids(admin.follow(page, "Newest"))) == 25


def test_learning_with_too_little_says_so(admin, add_persona):
    add_persona()
    response = admin.submit("/personas/moss/learn")
    assert response.status_code == 422 and "needs at least 10" in words(response)
