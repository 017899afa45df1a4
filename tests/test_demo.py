"""`voicedrift demo`, as a newcomer runs it."""

import re
import signal
import socket

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import voices
from tests.support.browser import chromium
from tests.support.servers import eventually


@pytest.fixture
def scratch(system, vendors):
    """The demo's temporary folder goes here. The user has providers, which it must leave alone."""
    folder = system.folder / "scratch"
    folder.mkdir()
    paid = {"VOICEDRIFT_EMBEDDER": "voyage", "VOICEDRIFT_LLM_MODEL": "paid"}
    system.env |= vendors.env | paid | {"TMPDIR": str(folder)}
    yield folder
    assert vendors.requests == []
    assert not (system.folder / "home").exists()
    assert list(folder.iterdir()) == []


def test_the_demo_shows_a_drift_and_its_signed_webhooks(system, scratch):
    shown = system.json("demo")
    assert shown["streamed"] == {"text": voices.IN_VOICE[0], "error": "drift_blocked"}
    outcomes = [verdict["outcome"] for verdict in shown["verdicts"]]
    assert outcomes == ["shipped"] * 5 + ["warned"] * 4
    events = sorted(event["type"] for event in shown["webhooks"])
    assert events == ["conversation.drifted"] + ["reply.drifted"] * 4


def test_the_demo_tells_its_story_and_what_to_do_next(system, scratch):
    told = system.run("demo").stdout
    assert "warned" in told and "valid signature" in told and "voicedrift persona add" in told


def test_the_demo_serves_a_week_of_traffic_and_cleans_up(system, scratch):
    process = system.start("demo", "--serve", "--port", 0)
    eventually(lambda: "http://" in system.logs() or process.poll() is not None, seconds=180)
    assert process.poll() is None, system.logs()
    assert "times are staged" in system.logs() and "scripted stand-in" in system.logs()
    url, key = (re.search(shape, system.logs())[0] for shape in (r"http://\S+", r"vd_\S+"))
    with chromium() as page:
        page.goto(url)
        page.get_by_label("Key").fill(key)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("row", name="ashby")).to_contain_text("Drifting")
        expect(page.get_by_text("times are staged")).to_be_visible()
        page.goto(f"{url}/personas/moss")
        assert page.get_by_role("img", name="Alert rate").locator(".bar").count() >= 27
    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=f"{url}/v1", headers=headers, timeout=60, trust_env=False) as api:
        assert api.get("/alerts?outcome=blocked").json()["items"]
        stored = api.get("/alerts?outcome=recovered").json()["items"][0]
        again = api.post("/personas/moss/replies", json={"text": stored["draft"], "timeout": 50})
    for field in ("original_score", "score", "text"):
        assert again.json()[field] == pytest.approx(stored[field], abs=1e-4)
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0


def test_a_taken_port_is_refused_before_any_work(system, scratch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = system.run("demo", "--serve", "--port", taken.getsockname()[1], status=1)
    assert "is taken" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("options", [["--port", 8000], ["--serve", "--json"]])
def test_options_that_do_not_go_together_are_refused(system, options):
    assert "--serve" in system.run("demo", *options, status=2).stderr
