"""Who may open the dashboard's pages and send its forms."""

import time

import pytest
from fastapi import APIRouter

from tests.support import voices
from tests.support.services import answer, rows
from tests.web.visiting import Visitor, new_key, signed_in, words
from voicedrift.models import ApiKey, Login, Memo, Persona, Reply, Run
from voicedrift.models.database import writing
from voicedrift.operations import keys, sessions
from voicedrift.replies import slow_drift
from voicedrift.web import dashboard
from voicedrift.web.dashboard.routing import PrivatePage

OPEN = {"/sign-in", "/dashboard.css", "/icon.svg", "/keys.js"}
#: Every route, so that a new one is walked too. Signing out comes last.
ROUTES = sorted(
    {
        (route.path == "/sign-out", method, route.path)
        for part in dashboard.PARTS
        for route in part.router.routes
        for method in route.methods
        if route.path not in OPEN
    }
)
FORM = {"voice": "in", "text": voices.DRAFT, "threshold": "0.9", "action": "block"}


def requests(persona):
    """For each route, a request that is about the persona in every way that one can be."""
    query = {"persona": persona, "id": f"{persona}-1", "to": 1, "show": "all"}
    form = FORM | {"name": f"{persona}-new", "persona": persona}
    for _, method, path in ROUTES:
        data = form if method == "POST" else None
        yield path, method, path.format(name=persona, id=f"{persona}-1"), query, data


def session_cookie(visitor):
    [cookie] = [f"{c.name}={c.value}" for c in visitor.cookies.jar if "session" in c.name]
    return {"cookie": cookie}


@pytest.fixture
def visitor(configure):
    return Visitor()


@pytest.fixture
def two_teams(add_persona):
    """Each has alerts, an episode, a failure and a run. Only the other's say "unopened"."""
    for name, draft in [("ours", voices.OFF_VOICE[0]), ("theirs", voices.DRAFT)]:
        add_persona(name)
        for turn in range(1, 7):
            answer(draft, name, id=f"{name}-{turn}", conversation_id=f"{name}-1")
        answer(draft, f"{name}-mistyped")
    slow_drift.watch(wait=False)
    with writing() as session:
        session.add(Run(id="theirs-1", source="unopened.csv", format="CSV", state="failed"))


def test_every_page_asks_for_a_key_and_shows_nothing(visitor, two_teams):
    for _, method, path, query, data in requests("theirs"):
        response = visitor.request(method, path, params=query, data=data)
        assert response.status_code == 401, path
        assert "Sign in" in response.text and "unopened" not in response.text


@pytest.mark.parametrize("scope", ["review", "admin"])
def test_a_limited_key_sees_and_changes_nothing_of_other_personas(db, two_teams, scope):
    def theirs():
        found = rows(Persona) + rows(Reply) + rows(Run)
        return [row.model_dump() for row in found if "theirs" in str(row.model_dump())]

    before, visitor = theirs(), signed_in(scope, ["ours*"])
    token = {"token": visitor.token()}
    for route, method, path, query, data in requests("theirs"):
        if method == "GET":
            assert "theirs" not in visitor.get(route.format(name="ours", id="x")).text, route
        response = visitor.request(method, path, params=query, data=data and data | token)
        assert "unopened" not in response.text and response.status_code < 500, route
        if "{name}" in route:
            assert response.status_code == 403, route
    assert theirs() == before


def test_a_limited_review_key_does_all_but_remove_data(db, two_teams):
    visitor = signed_in("review", ["ours*"])
    assert "1 reply has failed" in visitor.read("/") and "Dismiss" not in visitor.read("/failures")
    token = {"token": visitor.token()}
    statuses = {
        route: visitor.request(method, path, params=query, data=data and data | token).status_code
        for route, method, path, query, data in requests("ours")
    }
    assert [route for route in statuses if statuses[route] in (401, 403)] == ["/failures/dismiss"]
    assert max(statuses.values()) < 500
    assert rows(Reply, Reply.id == "ours-1")[0].label is True


def test_a_new_page_is_closed_to_a_limited_key_until_it_keeps_to_its_reach(configure):
    router = APIRouter(route_class=PrivatePage)
    router.add_api_route("/new", lambda: "everyone's")
    for personas, status in [([], 200), (["ours"], 403)]:
        visitor = signed_in("review", personas)
        visitor.app.include_router(router)
        assert visitor.get("/new").status_code == status


def test_an_apps_key_does_not_sign_in(visitor):
    assert "unknown or has been revoked" in visitor.sign_in("vd_wrong").text
    for scope in ("score", "chat"):
        assert "use a review or admin key" in visitor.sign_in(new_key(scope).key).text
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


def test_a_session_ends_with_its_key(admin):
    keys.revoke(rows(ApiKey)[0].id)
    assert admin.get("/").status_code == 401


def test_a_session_ends_when_the_configured_key_changes(configure, visitor):
    configure(VOICEDRIFT_API_KEY="the-first-key-of-this-server")
    assert visitor.sign_in("the-first-key-of-this-server").status_code == 200
    configure(VOICEDRIFT_API_KEY="the-second-key-of-this-server")
    assert visitor.get("/").status_code == 401


def test_the_server_ends_a_session_that_the_browser_kept_too_long(admin, monkeypatch):
    cookie = session_cookie(admin)
    assert admin.get("/", headers=cookie).status_code == 200
    later = time.time() + sessions.SECONDS + 2
    monkeypatch.setattr(time, "time", lambda: later)
    assert admin.get("/", headers=cookie).status_code == 401
    signed_in()
    assert len(rows(Login)) == 1


def test_neither_a_damaged_cookie_nor_what_the_database_holds_is_a_session(admin):
    name, _, token = session_cookie(admin)["cookie"].partition("=")
    [login] = rows(Login)
    for damaged in ["", token[:-8], f"{token[:20]}é", login.id, login.key_mac]:
        assert admin.get("/", headers={"cookie": f"{name}={damaged}".encode()}).status_code == 401


def test_after_signing_out_the_old_cookie_is_refused_and_other_sessions_go_on(db, configure):
    key, leaving, staying = new_key().key, Visitor(), Visitor()
    leaving.sign_in(key)
    first = session_cookie(leaving)
    leaving.sign_in(key)
    staying.sign_in(key)
    second = session_cookie(leaving)
    assert "Sign in" in leaving.submit("/sign-out").text
    for cookie in (first, second):
        assert Visitor().get("/alerts", headers=cookie).status_code == 401
    assert staying.get("/alerts").status_code == 200


def test_what_a_session_keeps_is_unreadable_to_all_else_and_ends_with_it(db, admin, add_persona):
    add_persona()
    result = admin.submit("/personas/moss/try", text=voices.DRAFT).url
    assert "unopened" in admin.read(result)
    assert "unopened" not in signed_in().read(result) + str(rows(Memo))
    assert admin.get(f"/?done={result.params['result']}").status_code == 200
    admin.submit("/sign-out")
    assert rows(Memo) == []


def test_a_session_keeps_only_its_latest_values(db, monkeypatch):
    monkeypatch.setattr(sessions, "_MEMOS", 2)
    session = sessions.begin(keys.authenticate(new_key().key))
    ids = [session.keep("number", number) for number in (1, 2, 3)]
    assert [session.kept("number", each) for each in ids] == [None, 2, 3]


@pytest.mark.parametrize("target", ["//testserver/x", "/\\x", "http://testserver/x", "/%09/x"])
def test_sign_in_leads_only_to_a_path_of_this_site(visitor, target):
    response = visitor.sign_in(new_key().key, f"/sign-in?next={target}")
    assert response.history[0].headers["location"] == "/"


def test_a_form_needs_the_token_of_its_own_session(admin, two_teams):
    others = signed_in().token()
    forms = [(path, query, data) for _, _, path, query, data in requests("ours") if data]
    for path, query, data in [*forms, ("/sign-in", {}, {"key": new_key().key})]:
        for token in [{}, {"token": others}, {"token": "é"}]:
            response = admin.post(path, params=query, data=data | token)
            assert (response.status_code, "out of date" in words(response)) == (403, True), path
    assert {reply.label for reply in rows(Reply)} == {None}


def test_pages_allow_no_script_and_are_not_cached(admin):
    for path in ["/", "/personas/nobody"]:
        headers = admin.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "frame-ancestors 'none'" in headers["content-security-policy"]
        assert headers["cache-control"] == "no-store"
