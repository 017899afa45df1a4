"""A real Flower watching real workers that log at debug level, while providers fail."""

import re
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import sync_playwright

from tests.support import voices
from tests.support.receiver import Receiver
from tests.support.servers import RedisServer, eventually, free_port, program
from tests.support.system import System
from tests.support.vendors import KEY, VendorServer
from voicedrift import Client
from voicedrift.errors import VoicedriftError

LOGIN = ("watcher", "flower:secret,1")
MARKUP = "<img src=x onerror=document.title='ran'>"
HISTORY = [{"role": "user", "content": "My neighbour Philippa wants her seeds back."}]
OFF_VOICE = (
    "Certainly! Please note that the Zanzibar account is overdue. Let me know if that helps."
)
SECRETS = ["broker-secret", "database-secret", "api-secret", "path-secret", LOGIN[1], KEY]


@pytest.fixture(scope="module")
def watched(tmp_path_factory, postgres):
    with RedisServer() as redis, VendorServer(chat=voices.llm) as vendors, Receiver() as receiver:
        redis.client.config_set("requirepass", "broker-secret")
        env = vendors.env | {
            "VOICEDRIFT_BROKER_URL": redis.url.replace("//", "//:broker-secret@"),
            "VOICEDRIFT_DATABASE_URL": postgres.new_database().replace("@", ":database-secret@"),
            "VOICEDRIFT_API_KEY": "api-secret" * 4,
            "VOICEDRIFT_FLOWER_AUTH": ":".join(LOGIN),
            "VOICEDRIFT_LLM_MODEL": "loopback",
            "VOICEDRIFT_EMBEDDER": "voyage",
        }
        with System(tmp_path_factory.mktemp("flower"), **env) as system:
            system.url = f"http://127.0.0.1:{(port := free_port())}"
            system.start("flower", "--port", port)
            options = ("worker", "--loglevel", "debug", "--task-events", "-n", "one@test")
            system.start("-A", "voicedrift.workers", *options, program="celery")
            system.start("schedule", "--loglevel", "debug")
            url = f"{receiver.url}/path-secret"
            system.secret = system.json("webhook", "add", url, "--allow-private", "--include-text")
            eventually(lambda: get(system, "/workers?json=1").json()["data"], 120, httpx.HTTPError)
            give_work(system, vendors, receiver)
            yield system


def give_work(system, vendors, receiver):
    client = Client(system.env["VOICEDRIFT_BROKER_URL"])
    prompt = system.write("prompt.txt", voices.PROMPT)
    vendors.fail("server_error", times=3)
    vendors.fail("refusal", text="Tea or coffee?")
    system.run("persona", "add", "moss", "--prompt", prompt, "--action", "auto_recover")
    system.run("persona", "test", "moss")
    client.check("moss", voices.IN_VOICE[0], "fine", timeout=60)
    client.check("moss", voices.DRAFT, "mended", messages=HISTORY, timeout=60)
    eventually(lambda: receiver.of_type("reply.recovered"))
    receiver.status = 500
    for fault in ("bad_request", "bad_key"):
        vendors.fail(fault, on="chat")
        assert client.check("moss", OFF_VOICE, messages=HISTORY, timeout=60).outcome == "warned"
        vendors.clear_faults()
    for fault in ("bad_request", "bad_key", "html"):
        vendors.fail(fault, on="embeddings")
        with pytest.raises(VoicedriftError, match="Voyage"):
            client.check("moss", OFF_VOICE, timeout=60)
        vendors.clear_faults()
    with pytest.raises(VoicedriftError):
        client.check(MARKUP, OFF_VOICE, MARKUP, timeout=60)
    eventually(lambda: any("UnknownPersona" in str(t["exception"]) for t in tasks(system).values()))


def get(system, path):
    return httpx.get(system.url + path, auth=LOGIN, timeout=60).raise_for_status()


def tasks(system):
    return get(system, "/api/tasks").json()


def test_tasks_have_readable_names_and_show_persona_and_id(watched):
    seen = {(task["name"], task["args"]): task["result"] for task in tasks(watched).values()}
    assert "shipped, score" in seen["voicedrift.score_reply", "persona='moss', id='fine'"]
    assert "recovered, score" in seen["voicedrift.recover_reply", "persona='moss', id='mended'"]
    for name in ("make_member", "reduce_fingerprint", "hold_dialogue", "reduce_trial"):
        assert any(n == f"voicedrift.{name}" and "persona='moss'" in args for n, args in seen)
    assert not any("sweep" in name for name, _ in seen if name)


def test_a_reply_is_followed_from_scoring_through_recovery_to_delivery(watched):
    seen = tasks(watched)

    def child(parent):
        return next(task for task in seen.values() if task["parent_id"] == parent["uuid"])

    scoring = next(t for t in seen.values() if "'mended'" in t["args"] and "score" in t["name"])
    assert child(scoring)["name"] == "voicedrift.recover_reply"
    assert child(child(scoring))["name"] == "voicedrift.deliver_webhooks"


def test_errors_show_as_failures_or_retries(watched):
    scorings = [t for t in tasks(watched).values() if t["name"] == "voicedrift.score_reply"]
    states = {(t["state"], str(t["exception"]).partition("(")[0]) for t in scorings}
    assert {("FAILURE", "UnknownPersona"), ("FAILURE", "ProviderRejected")} <= states
    assert "RETRY" in dict(states)
    posts = [t for t in tasks(watched).values() if "answered 500" in str(t["exception"])]
    assert {(t["name"], t["state"]) for t in posts} == {("voicedrift.deliver_webhooks", "RETRY")}
    members = [t for t in tasks(watched).values() if t["name"] == "voicedrift.make_member"]
    assert {t["state"] for t in members if "refused" in str(t["exception"])} == {"FAILURE"}


def test_no_text_or_secret_is_in_any_page_or_log(watched):
    paths = ["/", "/tasks", "/broker", "/worker/one@test", "/metrics", "/api/tasks"]
    paths += ["/api/workers?refresh=1", "/api/queues/length", "/api/task/types"]
    paths += [f"/task/{key}" for key, task in tasks(watched).items() if "reply" in task["name"]]
    shown = {path: get(watched, path).text for path in paths} | {"the logs": watched.logs()}
    assert "broker_pool_limit" in shown["/worker/one@test"], "the config tab is there"
    assert "voicedrift.live" in shown["/broker"]
    assert "DEBUG" in shown["the logs"]

    texts = [voices.PROMPT, voices.DRAFT, voices.REWRITE, *voices.IN_VOICE, *voices.EXAMPLES]
    phrases = [max(re.findall("[A-Za-z ]+", text), key=len).strip() for text in texts]
    private = [*SECRETS, watched.secret["secret"], "Philippa", "Zanzibar", *phrases]
    leaks = {
        (where, secret): line[:200]
        for where, content in shown.items()
        for secret in private
        if secret in content
        for line in content.splitlines()
        if secret in line
    }
    assert leaks == {}
    assert "Traceback" not in watched.logs()


@pytest.mark.parametrize("login", [None, ("watcher", "wrong"), ("watcher", "pässword")])
def test_all_but_the_health_check_needs_the_password(watched, login):
    for path in ("/", "/metrics", "/api/tasks", "/broker", "/static/js/flower.js", "/missing"):
        assert httpx.get(watched.url + path, auth=login).status_code == 401
    assert httpx.post(f"{watched.url}/api/worker/shutdown/one@test", auth=login).status_code == 401
    assert httpx.get(f"{watched.url}/healthcheck", auth=login).text == "OK"


def test_flower_changes_nothing(watched):
    for path in ("/api/worker/shutdown/one@test", "/api/task/send-task/voicedrift.sweep_overdue"):
        assert httpx.post(watched.url + path, auth=LOGIN).status_code == 403


def test_names_and_ids_stay_text_in_a_browser(watched):
    [key] = [key for key, task in tasks(watched).items() if "<img" in task["args"]]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium"))
        credentials = {"username": LOGIN[0], "password": LOGIN[1]}
        page = browser.new_page(http_credentials=credentials)
        for path in ("/tasks?name=voicedrift.score_reply", f"/task/{key}"):
            page.goto(watched.url + path)
            page.get_by_text("<img src=x").first.wait_for()
            assert page.locator("img[src=x]").count() == 0
            assert page.title() != "ran"


def test_by_default_it_listens_on_loopback_with_a_password_printed_once(system, redis_server):
    process = system.start("flower", "--port", 0, env={"VOICEDRIFT_BROKER_URL": redis_server.url})
    [password] = eventually(lambda: re.findall(r"shown only now: (\S+)", system.logs()))
    [url] = re.findall(r"http://127\.0\.0\.1:\d+", system.logs())
    assert httpx.get(url, timeout=60).status_code == 401
    assert httpx.get(url, auth=("admin", password)).status_code == 200
    if (sockets := Path("/proc/net/tcp")).exists():
        assert f"0100007F:{httpx.URL(url).port:04X} 00000000:0000" in sockets.read_text()
    process.terminate()
    assert process.wait(60) == 0
    assert system.logs().count(password) == 1


def test_what_keeps_it_from_starting_is_said_in_a_sentence(system, redis_server):
    assert "set VOICEDRIFT_BROKER_URL" in system.error("flower")
    system.env["VOICEDRIFT_BROKER_URL"] = redis_server.url
    assert "--port" in system.error("flower", "--port", redis_server.port)
    assert "user:password" in system.error("flower", env={"VOICEDRIFT_FLOWER_AUTH": "admin:"})
