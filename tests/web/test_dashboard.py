"""What the dashboard's pages show, on stored verdicts from the real scorer."""

import html
import re
import time
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from tests.support import voices
from tests.support.services import answer, change, request, rows
from tests.web.visiting import reply_ids, signed_in, words
from voicedrift.cli.persona import show
from voicedrift.errors import ProviderRejected
from voicedrift.models import Persona, Reply, Tally
from voicedrift.models.database import writing
from voicedrift.operations import purge
from voicedrift.personas import service as persona_service
from voicedrift.replies import reason_kinds, scoring, slow_drift, store, trends
from voicedrift.schemas import ContractChange
from voicedrift.web.dashboard.rendering import date_and_time

NOON = datetime(2026, 3, 14, 12, tzinfo=UTC).timestamp()


def say(texts, **fields):
    scoring.score([request(text, **fields) for text in texts])
    while slow_drift.watch(wait=False)[1]:
        pass


def move(reply_id, moment):
    change(Reply, Reply.id == reply_id, created_at=moment)
    change(Reply, Reply.id == reply_id, Reply.outcome != "shipped", alerted_at=moment)


def states(visitor, name="moss"):
    """The state on the overview, and in each period of the persona's page."""
    paths = ["/", f"/personas/{name}", f"/personas/{name}?period=quarter"]
    badge = rf'<bdi>{name}</bdi>.*?class="badge[^>]*>(.*?)<'
    return {re.search(badge, visitor.get(path).text, re.S)[1] for path in paths}


def test_empty_pages_say_what_to_do_next(db, admin, add_persona):
    assert "at least 20 replies in that voice" in admin.read("/")
    add_persona("old moss")
    for path in ["/", "/personas/old moss", "/personas/old moss/threshold"]:
        assert "Client().check('old moss', text)" in admin.read(path)


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/personas/nobody", 404, "No persona is named 'nobody'"),
        ("/personas/%00/try", 404, "No persona is named"),
        ("/personas/moss?period=ever", 422, "period is not valid"),
        ("/personas/moss/threshold?threshold=nan", 422, "threshold is not valid"),
        ("/personas/moss/threshold?threshold=2", 422, "threshold is not valid"),
        ("/nope", 404, "There is no page at this address"),
        ("/label", 405, "There is no page at this address"),
        ("/reply?id=%00", 404, "There is no reply"),
        ("/logs/%00", 404, "There is no run"),
        ("/alerts?since=yesterday", 422, "since is not valid"),
        ("/alerts?reason=odd", 422, "reason is not valid"),
        ("/alerts?cursor=x", 422, "cursor is not valid"),
        ("/conversation?persona=moss", 422, "id is not valid"),
        ("/conversation?persona=moss&id=%00", 404, "has no verdict in conversation"),
        ("/?page=0", 422, "page is not valid"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(admin, add_persona, path, status, message):
    add_persona()
    response = admin.get(path, headers={"accept": "text/html"})
    assert (response.status_code, response.headers["content-type"][:9]) == (status, "text/html")
    assert message in words(response)


def test_a_card_alone_says_what_it_needs_on_a_server_with_no_llm(admin):
    card = {"card": ("moss.json", '{"name": "Moss", "description": "Old.", "first_mes": "Hm."}')}
    response = admin.submit("/add-persona", name="moss", files=card)
    assert response.status_code == 422 and "at least 20 replies as well" in words(response)


def test_the_list_of_personas_and_a_removed_one_are_pages(admin, add_persona):
    add_persona()
    answer(voices.DRAFT, id="r")
    assert "Add a persona" in admin.read("/personas")
    persona_service.remove("moss")
    for part in ["", "/review", "/threshold", "/contract", "/try"]:
        assert "moss was removed" in admin.read(f"/personas/moss{part}")
    assert reply_ids(admin.follow(admin.get("/personas/moss"), "Read its replies")) == ["r"]
    assert admin.get("/v1/nope").json()["error"]["code"] == "not_found"


def test_rates_count_drafts_and_leave_out_what_was_not_judged(db, llm, admin, add_persona):
    add_persona(action="auto_recover")
    for text in [*voices.IN_VOICE[:2], "Okay!", voices.DRAFT]:
        answer(text)
    llm.chat = lambda messages: "It has lost the number of days, sprout."
    answer(voices.DRAFT)
    for path in ["/", "/personas/moss", "/personas/moss?period=quarter"]:
        page = admin.read(path)
        assert "Replies 5 " in page and "Alert rate 50.0% 2 of 4 judged" in page
        assert "Recovery rate 50.0% 1 of 2 tried" in page
    assert "Recovery rate in production: 50% of 2 tried" in CliRunner().invoke(show, "moss").output
    assert "the rewrite lost a number" in admin.read("/alerts?show=warned")


def test_tallies_fall_into_their_steps(db):
    span = trends.Span(first_hour=600, step=6, steps=3)
    with writing() as session:
        for hour in (599, 600, 605, 612, 617, 618):
            session.add(Tally(persona="moss", hour=hour, replies=hour))
    steps = trends.over_time(span, ["moss", "idle"])
    assert [step.replies for step in steps["moss"]] == [1205, 0, 1229]
    assert [step.replies for step in steps["idle"]] == [0, 0, 0]
    assert trends.by_persona(span)["moss"].replies == 2434


def test_many_personas_are_paged_and_searched_with_the_worst_first(admin):
    with writing() as session:
        session.add_all(Persona(name=f"bot-{number:04}") for number in range(1000))
        session.add(Tally(persona="bot-0777", hour=time.time() // 3600, replies=9, alerts=9))
    first = re.findall(r"bot-\d+", admin.read("/"))
    assert (len(first), first[0]) == (25, "bot-0777")
    assert "bot-0999" in admin.read("/?page=99")
    assert "bot-0512" in admin.read("/?find=BOT-051")
    unbuilt = admin.read("/personas/bot-0001")
    assert "No fingerprint" in unbuilt and "Try a reply" not in unbuilt


def test_slow_drift_shows_on_the_persona_and_leads_to_its_replies(db, admin, add_persona):
    add_persona()
    for turn, text in enumerate([*voices.IN_VOICE, *voices.OFF_VOICE * 15]):
        answer(text, id=f"r{turn}", conversation_id="c", turn=turn)
    slow_drift.watch(wait=False)
    page = admin.get("/personas/moss")
    assert states(admin) == {"Drifting"}
    assert reply_ids(admin.follow(page, "Drifting since"))[0] == f"r{turn}"
    conversation = admin.follow(page, "Conversation c")
    first = re.search(r'starts here.*?id="(\w+)".*?Turn [234]<', conversation.text, re.S)
    assert f'#{first[1]}">Conversation' in page.text


def test_a_drift_that_is_over_is_shown_from_when_to_when(db, admin, add_persona):
    def in_order(texts, start):
        scoring.score([request(text, timestamp=start + n / 100) for n, text in enumerate(texts)])
        say([])

    add_persona()
    in_order(voices.EXAMPLES, NOON - 3600)
    in_order(voices.OFF_VOICE * 15, NOON)
    assert "Drifting since 14 Mar 2026, 12:00 UTC" in admin.read("/personas/moss")
    in_order(voices.EXAMPLES * 2, NOON + 86_400)
    in_order(voices.OFF_VOICE * 15, NOON + 2 * 86_400)
    page = admin.read("/personas/moss")
    assert "Drifted from 14 Mar 2026, 12:00 UTC to 15 Mar 2026, 12:00 UTC" in page
    assert "Drifting since 16 Mar 2026, 12:00 UTC" in page


def test_every_episode_can_be_reached(db, admin, add_persona):
    add_persona()
    for number in range(55):
        say(voices.OFF_VOICE, conversation_id=f"c{number}")
    first = admin.follow(admin.get("/personas/moss"), "All 55")
    listed = words(first) + words(admin.follow(first, "Older"))
    assert sorted(map(int, re.findall(r"Conversation c(\d+)", listed))) == list(range(55))


@pytest.mark.parametrize(
    ("threshold", "judged", "alerts", "state"),
    [
        (0.3, 100, 6, "Steady"),
        (0.3, 100, 20, "Many alerts"),
        (0.2, 100, 15, "Steady"),
        (0.2, 100, 20, "Many alerts"),
        (0.3, 10, 2, "Few replies"),
    ],
)
def test_every_page_gives_one_state(admin, add_persona, threshold, judged, alerts, state):
    add_persona(threshold=threshold)
    hour = int(time.time() // 3600)
    with writing() as session:
        session.add(Tally(persona="moss", hour=hour, replies=judged, judged=judged, alerts=alerts))
        session.add(Tally(persona="moss", hour=hour - 48, replies=9000, judged=9000))
    assert states(admin) == {state}


def test_a_drift_ends_when_the_persona_falls_silent(db, admin, add_persona):
    add_persona()
    say(voices.OFF_VOICE * 15)
    then = time.time() - 3 * 86_400
    change(Reply, created_at=then)
    change(Tally, hour=Tally.hour - 72)
    assert states(admin) == {"Idle"}
    slow_drift.watch()
    assert rows(Persona)[0].drifting_since is None
    assert f"to {date_and_time(datetime.fromtimestamp(then, UTC))}" in admin.read("/personas/moss")
    say(voices.OFF_VOICE)
    assert states(admin) == {"Drifting"} and "Drifted from" not in admin.read("/personas/moss")


@pytest.mark.parametrize("selection", [{"persona": "moss"}, {"conversation": "c"}])
def test_a_drift_ends_when_its_replies_are_purged(db, admin, add_persona, selection):
    add_persona()
    say(voices.EXAMPLES)
    say(voices.OFF_VOICE * 15, conversation_id="c")
    assert states(admin) == {"Drifting"}
    purge.purge(purge.Selection(**selection), rewrite=False)
    assert "Drifting" not in states(admin) and rows(Persona)[0].drifting_since is None


def test_a_charts_bar_has_a_date_and_leads_to_its_replies(db, admin, add_persona):
    add_persona()
    for name in ("earlier", "within", "later"):
        answer(voices.DRAFT, id=name)
    start = (time.time() // 21_600 - 4) * 21_600
    for name, moment in [("earlier", start - 1), ("within", start), ("later", start + 21_600)]:
        move(name, moment)
    change(Tally, hour=start // 3600)
    chart = admin.get("/personas/moss").text.split("<svg")[1]
    address, label = re.search(r'<a href="(.*?)".*?<title>(.*?): ', chart).groups()
    assert label == time.strftime("%d %b, %H:%M", time.gmtime(start)).lstrip("0")
    assert reply_ids(admin.get(html.unescape(address))) == ["within"]


def test_the_feed_is_filtered_by_persona_outcome_reason_and_dates(db, admin, add_persona):
    add_persona("moss")
    add_persona("fern", action="block")
    persona_service.set_contract("fern", ContractChange(forbid=["packets"]))
    said = [(voices.IN_VOICE[0], "moss"), (voices.DRAFT, "moss"), (voices.DRAFT, "fern")]
    for day, (text, name) in enumerate(said):
        answer(text, name, id=f"r{day}")
        move(f"r{day}", NOON + day * 86_400)
    for query, expected in {
        "": ["r2", "r1"],
        "persona=&show=all&reason=&since=&until=": ["r2", "r1", "r0"],
        "persona=moss": ["r1"],
        "show=shipped": ["r0"],
        "show=blocked&persona=fern": ["r2"],
        "show=blocked&persona=moss": [],
        "reason=assistant": ["r2", "r1"],
        "reason=rule&show=all": ["r2"],
        "reason=therapy": [],
        "show=all&since=2026-03-15&until=2026-03-15": ["r1"],
        "show=all&until=2026-03-15T12:00": ["r0"],
    }.items():
        assert reply_ids(admin.get(f"/alerts?{query}")) == expected, query


def test_every_reason_that_the_scorer_gives_is_of_a_kind(add_persona):
    add_persona()
    odd = [
        "WOW!!! SO GOOD!!! 🎉🎉🎉 yes!!!",
        "As an AI, I have no garden.",
        "- a list\n- of things\n" * 40,
    ]
    texts = [*voices.OFF_VOICE, *odd]
    reasons = [reason for text in texts for reason in answer(text).reasons]
    change(Persona, scoring="cosine", threshold=0, rules={"no_emoji": True})
    reasons += answer(odd[0]).reasons
    assert [reason for reason in reasons if not reason_kinds.bits([reason])] == []
    assert reason_kinds.bits(reasons).bit_count() >= 6


def test_a_limited_key_pages_through_its_personas_even_removed_ones(db, add_persona):
    for name in ("a-1", "a-2", "b"):
        add_persona(name)
    for number in range(60):
        answer(voices.DRAFT, ["a-1", "a-2", "b"][number % 3], id=number)
        move(str(number), NOON + number // 12)
    persona_service.remove("a-2")
    visitor = signed_in("review", ["a-*"])
    first = visitor.get("/alerts")
    seen = reply_ids(first) + reply_ids(visitor.follow(first, "Older"))
    assert sorted(map(int, seen)) == [number for number in range(60) if number % 3 < 2]


def test_a_reply_or_conversation_is_found_by_its_id(db, admin, add_persona):
    add_persona("moss", threshold=0.25)
    add_persona("fern")
    answer(voices.DRAFT, id="r/1", conversation_id="c", metadata={"model": "m-2", "tags": ["é"]})
    change(Persona, threshold=0.5)
    page = admin.read("/find?id= r/1 ")
    assert "Id r/1" in page and "Threshold then 0.25" in page and 'model m-2 tags ["é"]' in page
    assert admin.get("/find?id=c").url.path == "/conversation"
    answer(voices.DRAFT, "fern", conversation_id="c")
    assert "A conversation of fern A conversation of moss" in admin.read("/find?id=c")
    assert "Nothing has the id r" in admin.read("/find?id=r")


def test_a_conversation_has_both_sides_its_own_turn_numbers_and_its_failure(db, admin, add_persona):
    add_persona()

    def turn(number):
        asked = [{"role": "user", "content": f"Question {number}?"}]
        return request(voices.DRAFT, conversation_id="c", turn=number, messages=asked)

    scoring.score([turn(11), turn(7)])
    with writing() as session:
        store.write(session.connection(), [scoring.failure(turn(9).reply, ProviderRejected("No."))])
    page = admin.read("/conversation?persona=moss&id=c")
    assert re.findall(r"Turn (\d+).*?User Question (\d+)", page) == [
        (n, n) for n in ("7", "9", "11")
    ]
    assert re.search(f"Turn 9 Failed .*{re.escape(voices.DRAFT)} No. Turn 11", page)


def test_a_long_conversation_opens_at_the_reply_asked_for(admin, add_persona):
    add_persona()
    for turn in range(1, 53):
        answer("Okay!", id=f"r{turn}", conversation_id="c", turn=turn)
    page = admin.read("/conversation?persona=moss&id=c&at=r51")
    assert re.findall(r"Turn (\d+)", page) == ["51", "52"]


def test_the_feed_quotes_a_long_reply_where_it_drifts_and_its_page_has_it_whole(admin, add_persona):
    add_persona(rules={"forbid": ["synergy"]})
    in_voice = " ".join(voices.EXAMPLES)
    answer(f"{in_voice} Mind the Synergy, sprout. {in_voice}", id="r")
    feed = admin.get("/alerts")
    assert "<mark>Synergy</mark>" in feed.text and len(words(feed)) < len(in_voice)
    assert words(admin.follow(feed, "Reply r")).count(voices.EXAMPLES[25]) == 2


def test_the_feed_pages_through_every_alert(db, admin, add_persona):
    add_persona()
    for number in range(30):
        answer(voices.DRAFT, id=f"alert-{number}")
    older = re.search(r'href="([^"]+)">Older', admin.get("/alerts").text)[1]
    seen = admin.read("/alerts") + admin.read(html.unescape(older))
    assert sorted(map(int, re.findall(r"alert-(\d+)", seen))) == list(range(30))


def test_verdicts_without_text_still_show(configure, admin, add_persona):
    configure(VOICEDRIFT_STORE_TEXT="false")
    add_persona()
    asked = [{"role": "user", "content": "They are unopened."}]
    answer(voices.DRAFT, id="r", conversation_id="c", messages=asked)
    paths = ["/", "/reply?id=r", "/conversation?persona=moss&id=c", "/personas/moss/threshold"]
    assert not any("unopened" in admin.read(path) for path in paths)
    assert "nothing to review" in admin.submit("/personas/moss/review").text
    assert "The text is not stored" in admin.read("/alerts")


def test_a_bug_in_a_page_is_logged_without_the_text_it_quotes(admin, monkeypatch, caplog):
    def trouble(reach):
        raise ValueError(voices.DRAFT)

    monkeypatch.setattr(trends, "trouble", trouble)
    response = admin.get("/")
    assert response.status_code == 500 and "met a bug" in response.text
    assert "ValueError" in caplog.text and "unopened" not in caplog.text + response.text
