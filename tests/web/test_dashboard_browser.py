"""The dashboard in Chromium, on a real server."""

import pytest
from playwright.sync_api import expect

from tests.support import voices
from tests.support.browser import chromium
from tests.web.serving import Server, in_path
from voicedrift.text import quoted_phrases

NAME = "<i>\"Moss\" & 'co' 100%?#"
ID = "a/../b?c=%2F&d#<img src=x>\n"
MARKUP = "Certainly! </textarea><script>document.title='ran'</script> <b>I hope this helps!</b>"
HEBREW = "בשמחה! אפשר להחזיר את החבילה תוך 30 יום. אשמח לעזור בכל שאלה נוספת."

expect.set_options(timeout=60_000)  # A busy machine can take longer than the usual five seconds.


@pytest.fixture(scope="module")
def server(embedded_api):
    embedded_api.add_persona(NAME, action="auto_recover")
    texts = [voices.IN_VOICE[0], voices.DRAFT, MARKUP, HEBREW, "x" * 3000]
    for turn, text in enumerate(texts):
        embedded_api.score(in_path(NAME), text, id=f"{ID}{turn}", conversation_id=ID, turn=turn)
    return embedded_api


@pytest.fixture(scope="module")
def signed_in(server):
    with chromium() as page:
        page.goto(f"{server.url}/personas/{in_path(NAME)}?period=day")
        page.get_by_label("Key").fill(server.key)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link", name="24 hours")).to_have_attribute("aria-current", "page")
        yield page


@pytest.fixture
def page(server, signed_in):
    """On the persona's page. Anything that the browser refuses or cannot load fails the test."""
    errors = []
    signed_in.on("console", lambda line: line.type == "error" and errors.append(line.text))
    signed_in.set_viewport_size({"width": 1200, "height": 800})
    signed_in.goto(f"{server.url}/?find=%3Ci%3E")
    signed_in.get_by_role("table").get_by_role("link", name=NAME).click()
    yield signed_in
    assert errors == []


def open_tab(page, name):
    page.get_by_role("navigation", name="Persona").get_by_role("link", name=name).click()
    page.wait_for_load_state()


def open_conversation(page):
    open_tab(page, "Alerts")
    page.get_by_role("link", name="Conversation", exact=True).first.click()
    expect(page.get_by_role("article")).to_have_count(5)
    page.wait_for_load_state()
    return page.get_by_role("article")


def test_the_persona_page_draws_its_traffic(page):
    expect(page.get_by_role("heading", level=1)).to_have_text(NAME)
    expect(page.get_by_role("img", name="Alert rate").locator(".bar.over").first).to_be_visible()
    expect(page.get_by_role("img", name="Mean score").locator(".dot").first).to_be_visible()
    expect(page.get_by_role("meter")).to_have_count(2)
    assert page.evaluate("document.cookie") == ""


def test_a_draft_stands_beside_its_recovery_with_its_phrases_marked(page, server):
    turn = open_conversation(page).nth(1)
    draft, rewrite = turn.locator(".text").all()
    assert (draft.inner_text(), rewrite.inner_text()) == (voices.DRAFT, voices.REWRITE)
    assert draft.bounding_box()["x"] < rewrite.bounding_box()["x"]
    reasons = server.verdict(f"{ID}1")["reasons"]
    assert turn.get_by_role("listitem").all_inner_texts() == reasons
    marks = {text.lower() for text in draft.locator("mark").all_inner_texts()}
    assert marks and marks <= {phrase.lower() for phrase in quoted_phrases(reasons)}


def test_users_text_stays_text(page):
    turns = open_conversation(page)
    assert page.locator("h1 bdi").text_content() == ID
    assert turns.nth(2).locator(".text").first.inner_text() == MARKUP
    expect(turns.nth(3).locator(".text").first).to_have_css("direction", "rtl")
    expect(page.locator("main :is(script, img, b, i)")).to_have_count(0)


def test_a_label_is_stored_and_a_second_press_undoes_it(page, server):
    button = open_conversation(page).nth(1).get_by_role("button", name="Off voice")
    for pressed, label in [("true", False), ("false", None)]:
        button.click()
        expect(button).to_have_attribute("aria-pressed", pressed)
        assert server.get(f"/v1/verdicts/{in_path(ID)}1")["label"] is label


def test_a_reply_can_be_tried_and_stays_in_the_box(page):
    open_tab(page, "Try a reply")
    for text, result in [(f"\n{MARKUP}", "Off voice"), (voices.IN_VOICE[0], "In voice")]:
        page.get_by_role("textbox", name="Paste one").fill(text)
        page.get_by_role("button", name="Score it").click()
        expect(page.get_by_label("Result")).to_contain_text(result)
        expect(page.get_by_role("textbox", name="Paste one")).to_have_value(text)


def test_back_and_reload_show_a_tried_reply_without_posting_it_again(page):
    open_tab(page, "Try a reply")
    page.get_by_role("textbox", name="Paste one").fill(voices.DRAFT)
    page.get_by_role("button", name="Score it").click()
    open_tab(page, "Trends")
    for response in (page.go_back(), page.reload()):
        assert response is None or response.request.method == "GET"
        expect(page.get_by_label("Result")).to_contain_text("Off voice")


def test_a_threshold_can_be_previewed(page):
    open_tab(page, "Threshold")
    page.get_by_role("spinbutton").fill("1")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("heading", name="At 1.00, 0 of the latest")).to_be_visible()


def test_no_page_scrolls_sideways_on_a_phone(page, server):
    page.set_viewport_size({"width": 320, "height": 640})
    steps = [
        *(lambda tab=tab: open_tab(page, tab) for tab in ["Threshold", "Try a reply", "Trends"]),
        lambda: open_conversation(page),
        lambda: page.goto(f"{server.url}/alerts"),
        lambda: page.goto(server.url),
    ]
    for step in steps:
        step()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, page.url


def test_the_page_follows_dark_mode(page):
    for scheme, is_dark in [("dark", True), ("light", False)]:
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g)")
        assert (max(map(int, colour)) < 64) == is_dark


def test_a_session_holds_in_another_server_process(page, server):
    second = Server(server.system)
    page.goto(second.url)
    expect(page.get_by_role("heading", level=1)).to_have_text("Personas")
    server.system.kill(second.process)
