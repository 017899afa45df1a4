"""The dashboard's pages and guards, on stored verdicts from the real scorer."""

import html
import re
import time

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient

from tests.support import voices
from tests.support.services import answer, change, rows
from voicedrift.cli.persona import show
from voicedrift.models import ApiKey, Event, Persona, Reply, Tally
from voicedrift.models.database import writing
from voicedrift.operations import keys
from voicedrift.personas import calibration
from voicedrift.replies import slow_drift, trends
from voicedrift.web.app import create_app
from voicedrift.web.dashboard import sessions

PAGES = [
    "/",
    "/alerts",
    "/failures",
    "/personas/moss",
    "/personas/moss/try",
    "/personas/moss/threshold",
    "/conversation?persona=moss&id=c",
]
FORMS = ["/label?id=r", "/failures", "/personas/moss/try", "/sign-out"]


class Visitor(TestClient):
    def __init__(self):
        super().__init__(create_app())

    def submit(self, action, page="/", **fields):
        token = re.search(r'name="token" value="(\w+)"', self.get(page).text)[1]
        return self.post(action, data={"token": token, **fields})

    def sign_in(self, key, action="/sign-in"):
        return self.submit(action, "/sign-in", key=key)

    def read(self, path):
        response = self.get(path)
        assert response.status_code == 200, response.text
        return words(response)


def words(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def new_key(scope="admin"):
    return keys.create(keys.NewKey(name="test", scope=scope))


@pytest.fixture
def visitor(configure):
    return Visitor()


@pytest.fixture
def admin(visitor):
    assert visitor.sign_in(new_key().key).status_code == 200
    return visitor


def test_every_page_asks_for_a_key_and_shows_nothing(visitor, add_persona):
    add_persona()
    answer(voices.DRAFT, conversation_id="c")
    for response in [*map(visitor.get, PAGES), *map(visitor.post, FORMS)]:
        assert response.status_code == 401
        assert "Admin key" in response.text and "unopened" not in response.text


def test_only_an_admin_key_signs_in(visitor):
    assert "unknown or has been revoked" in visitor.sign_in("vd_wrong").text
    assert "Use an admin key" in visitor.sign_in(new_key("score").key).text
    assert visitor.get("/").status_code == 401
    assert visitor.sign_in(f" {new_key().key}\n").status_code == 200
    assert visitor.get("/docs").status_code == 200


def test_the_cookie_hides_the_key_and_opens_another_server(db, visitor):
    key = new_key().key
    header = visitor.sign_in(key).history[0].headers["set-cookie"]
    assert "HttpOnly" in header and "SameSite=lax" in header and "Max-Age=43200" in header
    assert key not in header and keys.digest(key) not in header
    other = Visitor()
    other.cookies = visitor.cookies
    assert other.get("/").status_code == 200
    assert other.get("/v1/personas").status_code == 401


def test_the_cookie_is_secure_behind_https(visitor):
    visitor.get("/sign-in")
    token = sessions.form_token(visitor.cookies[sessions.VISITOR_COOKIE])
    form, origin = {"key": new_key().key, "token": token}, {"origin": "https://testserver"}
    response = visitor.post("/sign-in", data=form, headers=origin, follow_redirects=False)
    assert "Secure" in response.headers["set-cookie"]


def test_a_session_ends_with_its_key(admin):
    keys.revoke(rows(ApiKey)[0].id)
    assert admin.get("/").status_code == 401


def test_a_session_ends_when_the_configured_key_changes(configure, visitor):
    configure(VOICEDRIFT_API_KEY="the-first-key-of-this-server")
    assert visitor.sign_in("the-first-key-of-this-server").status_code == 200
    configure(VOICEDRIFT_API_KEY="the-second-key-of-this-server")
    assert visitor.get("/").status_code == 401


def test_the_server_ends_a_session_that_the_browser_kept_too_long(admin, monkeypatch):
    cookie = {"cookie": f"{sessions.COOKIE}={admin.cookies[sessions.COOKIE]}"}
    assert admin.get("/", headers=cookie).status_code == 200
    later = time.time() + sessions.SECONDS + 2
    monkeypatch.setattr(time, "time", lambda: later)
    assert admin.get("/", headers=cookie).status_code == 401


def test_a_damaged_cookie_is_no_session(admin):
    cookie = admin.cookies[sessions.COOKIE]
    for damaged in [
        "",
        ".",
        cookie[:-8],
        cookie.partition(".")[0],
        f"x{cookie}",
        f"{cookie[:20]}é",
    ]:
        header = f"{sessions.COOKIE}={damaged}".encode()
        assert admin.get("/", headers={"cookie": header}).status_code == 401


def test_signing_out_ends_the_visit(admin):
    assert "Admin key" in admin.submit("/sign-out").text
    assert admin.get("/").status_code == 401


@pytest.mark.parametrize("target", ["//testserver/x", "/\\x", "http://testserver/x", "/%09/x"])
def test_sign_in_leads_only_to_a_path_of_this_site(visitor, target):
    response = visitor.sign_in(new_key().key, f"/sign-in?next={target}")
    assert response.history[0].headers["location"] == "/"


def test_a_form_needs_the_token_of_its_own_session(admin, add_persona):
    add_persona()
    answer(voices.DRAFT, id="r")
    key = new_key().key
    others = re.search(r'name="token" value="(\w+)"', Visitor().sign_in(key).text)[1]
    for action in [*FORMS, "/sign-in"]:
        for token in [{}, {"token": others}, {"token": "é"}]:
            response = admin.post(action, data={"voice": "in", "text": "Hi", "key": key} | token)
            assert response.status_code == 403, action
    assert rows(Reply)[0].label is None


def test_pages_allow_no_script_and_are_not_cached(admin):
    for path in ["/", "/personas/nobody"]:
        headers = admin.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"


def test_empty_pages_say_what_to_do_next(db, admin, add_persona):
    assert "voicedrift persona add" in admin.read("/")
    add_persona("old moss")
    for path in ["/", "/personas/old moss", "/personas/old moss/threshold"]:
        assert "voicedrift score 'old moss'" in admin.read(path)
    assert "--action block" in admin.read("/alerts?show=blocked")


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("/personas/nobody", 404, "No persona is named 'nobody'"),
        ("/personas/%00/try", 404, "No persona is named"),
        ("/personas/moss?period=ever", 422, "period is not valid"),
        ("/personas/moss/threshold?threshold=nan", 422, "threshold is not valid"),
        ("/personas/moss/threshold?threshold=2", 422, "threshold is not valid"),
        ("/alerts?cursor=x", 422, "cursor is not valid"),
        ("/conversation?persona=moss", 422, "id is not valid"),
        ("/conversation?persona=moss&id=%00", 404, "has no verdict in conversation"),
        ("/?page=0", 422, "page is not valid"),
    ],
)
def test_a_bad_address_gets_a_page_that_names_the_cause(admin, add_persona, path, status, message):
    add_persona()
    response = admin.get(path)
    assert (response.status_code, response.headers["content-type"][:9]) == (status, "text/html")
    assert message in words(response)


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


def test_many_personas_are_paged_and_searched_with_the_drifting_first(admin):
    with writing() as session:
        session.add_all(Persona(name=f"bot-{number:04}") for number in range(1000))
    change(Persona, Persona.name == "bot-0777", drifting_since=time.time())
    first = re.findall(r"bot-\d+", admin.read("/").partition("No replies")[0])
    assert (len(first), first[0]) == (25, "bot-0777")
    assert "bot-0999" in admin.read("/?page=99")
    assert "bot-0512" in admin.read("/?find=BOT-051")
    assert "No fingerprint" in admin.read("/personas/bot-0001")


def test_slow_drift_shows_on_the_persona_and_its_conversation(db, admin, add_persona):
    add_persona()
    for turn, text in enumerate([*voices.IN_VOICE, *voices.OFF_VOICE * 15]):
        answer(text, conversation_id="c", turn=turn)
    slow_drift.watch(wait=False)
    persona = admin.read("/personas/moss")
    assert "Drifting" in persona and "Conversation c slid out of voice" in persona
    assert re.search("starts here Turn [345] ", admin.read("/conversation?persona=moss&id=c"))


def test_a_persona_that_alerts_often_is_not_called_steady(admin, add_persona):
    for name, alerts in [("calm", 10), ("noisy", 40)]:
        add_persona(name)
        with writing() as session:
            hour = int(time.time() // 3600)
            session.add(Tally(persona=name, hour=hour, replies=100, judged=100, alerts=alerts))
    assert re.search("noisy Many alerts .* calm Steady", admin.read("/"))


def test_a_long_conversation_opens_at_the_reply_asked_for(admin, add_persona):
    add_persona()
    for turn in range(1, 53):
        answer("Okay!", id=f"r{turn}", conversation_id="c", turn=turn)
    page = admin.read("/conversation?persona=moss&id=c&at=r51")
    assert re.findall(r"Turn (\d+)", page) == ["51", "52"]


def test_the_feed_pages_through_every_alert(db, admin, add_persona):
    add_persona()
    for number in range(30):
        answer(voices.DRAFT, id=f"alert-{number}")
    older = re.search(r'href="([^"]+)">Older', admin.get("/alerts").text)[1]
    seen = admin.read("/alerts") + admin.read(html.unescape(older))
    assert sorted(map(int, re.findall(r"alert-(\d+)", seen))) == list(range(30))


def test_trying_a_reply_stores_nothing_and_calls_no_llm(llm, admin, add_persona):
    add_persona(action="auto_recover")
    text = voices.OFF_VOICE[1]
    page = words(admin.submit("/personas/moss/try", text=text.replace("\n", "\r\n")))
    assert "Too short to judge" in admin.submit("/personas/moss/try", text="Okay!").text
    assert rows(Reply) == rows(Tally) == rows(Event) == llm.requests == []
    change(Persona, action="warn")
    live = answer(text)
    assert f"{live.score:.2f} Off voice" in page and live.reasons[0] in page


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
    assert "1 more than at 0.30" in page and "persona set moss --threshold 0.2" in page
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


def test_verdicts_without_text_still_show(configure, admin, add_persona):
    configure(VOICEDRIFT_STORE_TEXT="false")
    add_persona()
    answer(voices.DRAFT, conversation_id="c")
    assert not any("unopened" in admin.read(path) for path in PAGES)
    assert "The text is not stored" in admin.read("/alerts")


def test_a_bug_in_a_page_is_logged_without_the_text_it_quotes(admin, monkeypatch, caplog):
    def trouble():
        raise ValueError(voices.DRAFT)

    monkeypatch.setattr(trends, "trouble", trouble)
    response = admin.get("/")
    assert response.status_code == 500 and "met a bug" in response.text
    assert "ValueError" in caplog.text and "unopened" not in caplog.text + response.text
