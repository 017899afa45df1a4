"""The dashboard in Chromium, on a real server."""

import pytest
from playwright.sync_api import expect

from tests.support import voices
from tests.support.browser import chromium
from tests.support.tls_proxy import tls_proxy
from tests.web.serving import Server, in_path
from voicedrift.text import quoted_phrases
from voicedrift.web.filters import isolated

NAME = "<i>\"Moss\" & 'co' 100%?#"
ID = "a/../b?c=%2F&d#<img src=x>\n"
MARKUP = "Certainly! </textarea><script>document.title='ran'</script> <b>I hope this helps!</b>"
HEBREW = "בשמחה! אפשר להחזיר את החבילה תוך 30 יום. אשמח לעזור בכל שאלה נוספת."
TABS = ["Threshold", "Contract", "Try a reply", "Trends"]
PAGES = ["/", "/alerts", "/logs", "/add-persona", "/failures"]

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
        *(lambda tab=tab: open_tab(page, tab) for tab in TABS),
        lambda: open_tab(page, "Review") or page.get_by_role("button", name="Start").click(),
        lambda: open_conversation(page),
        lambda: page.get_by_role("link", name="Reply").first.click(),
        *(lambda path=path: page.goto(server.url + path) for path in PAGES),
    ]
    for step in steps:
        step()
        page.wait_for_load_state()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, page.url


def test_the_page_follows_dark_mode(page):
    for scheme, is_dark in [("dark", True), ("light", False)]:
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g)")
        assert (max(map(int, colour)) < 64) == is_dark


def test_a_link_lands_on_the_reply_that_it_names(page):
    page.set_viewport_size({"width": 375, "height": 500})
    open_tab(page, "Alerts")
    page.get_by_role("link", name="Conversation", exact=True).first.click()
    expect(page.locator(":target")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 0


def test_a_click_on_a_bar_opens_its_alerts(page):
    page.get_by_role("img", name="Alert rate").locator("a").last.click()
    expect(page.get_by_label("From (UTC)")).not_to_have_value("")
    expect(page.get_by_role("article").first).to_be_visible()


def test_right_to_left_phrases_keep_their_order(page):
    trait = isolated('Typical wording: "שלום רב", "תודה!".')
    page.set_content(f"<p>{trait}</p>")
    first, second = (phrase.bounding_box()["x"] for phrase in page.locator("bdi").all())
    assert first < second


def tab_to(page, control):
    for _ in range(60):
        page.keyboard.press("Tab")
        if control.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The keyboard does not reach {control}")


def press(page, role, name):
    tab_to(page, page.get_by_role(role, name=name).first)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_keyboard_alone_adds_a_persona_labels_learns_and_undoes(page, server):
    page.goto(server.url)
    press(page, "link", "Add a persona")
    expect(page.get_by_label("Name").first).to_be_focused()
    page.keyboard.type("keyed")
    tab_to(page, page.get_by_label("Paste replies"))
    page.keyboard.insert_text("\n".join(voices.EXAMPLES))
    press(page, "button", "Build the fingerprint")
    expect(page.get_by_text("Version 1")).to_be_visible()  # The page follows the build by itself.
    texts = [*voices.IN_VOICE, *voices.OFF_VOICE]
    for text in texts:
        server.score("keyed", text, messages=[{"role": "user", "content": "And then?"}])

    press(page, "link", "Review")
    press(page, "button", "Start a round")
    for keys in ["sb", *[""] * len(texts)]:
        expect(page.get_by_role("article")).to_contain_text("And then?")
        good = page.locator(".round > .text").inner_text() in voices.IN_VOICE
        for key in keys or ("i" if good else "o"):
            with page.expect_navigation():
                page.keyboard.press(key)
    labels = {one["draft"]: one["label"] for one in server.pages("/v1/verdicts", persona="keyed")}
    assert labels == {text: text in voices.IN_VOICE for text in texts}
    press(page, "button", "Learn from the labels")
    press(page, "button", "Undo the learning")
    expect(page.get_by_text("Version 1 is in use again")).to_be_visible()


def test_the_keyboard_alone_edits_a_contract_reads_a_report_and_finds_a_reply(
    page, server, tmp_path
):
    server.score(server.add_persona("typed"), voices.DRAFT, id="typed-1")
    page.goto(f"{server.url}/personas/typed/contract")
    tab_to(page, page.get_by_label("Once it is whole"))
    page.keyboard.press("ArrowDown")
    press(page, "button", "Save")
    assert server.get("/v1/personas/typed")["contract"]["release"] == "sentence"

    tab_to(page, page.get_by_role("searchbox"))
    page.keyboard.type("typed-1\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("A reply of typed")

    (log := tmp_path / "log.txt").write_text(voices.DRAFT)
    # Playwright does not wait for Chromium to start listening, so that is asked for well before.
    with page.expect_file_chooser() as chooser:
        press(page, "link", "Logs")
        tab_to(page, page.get_by_label("Chat log"))
        page.keyboard.press("Space")
    chooser.value.set_files(log)
    page.keyboard.press("Tab")
    page.keyboard.type("typed")
    press(page, "button", "Upload and score")
    expect(page.get_by_role("link", name="Read the report")).to_be_visible()
    press(page, "link", "Read the report")
    expect(page.get_by_role("heading", level=1)).to_contain_text("did not sound like typed")


def sign_in(page, url, key):
    page.goto(f"{url}/sign-in?next=/alerts")
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Alerts")


def test_two_servers_on_one_host_do_not_sign_each_other_out(page, server, system):
    other = Server(system)
    sign_in(page, other.url, other.key)
    for url in (server.url, other.url):
        assert page.goto(url).status == 200
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert page.goto(server.url).status == 200


def test_behind_a_tls_proxy_the_cookie_is_secure_and_forms_work(signed_in, server, tmp_path):
    browser = signed_in.context.browser
    with tls_proxy(server.url, tmp_path) as url, browser.new_page(ignore_https_errors=True) as page:
        sign_in(page, url, server.key)
        assert page.url == f"{url}/alerts"
        [cookie] = [each for each in page.context.cookies() if "session" in each["name"]]
        assert cookie["secure"] and cookie["httpOnly"]
        page.goto(f"{url}/personas/")
        assert page.url == f"{url}/"
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        assert [each["name"] for each in page.context.cookies()] == ["voicedrift_visitor"]


def test_a_session_holds_in_another_server_process(page, server):
    second = Server(server.system)
    page.goto(second.url)
    expect(page.get_by_role("heading", level=1)).to_have_text("Personas")
    server.system.kill(second.process)
