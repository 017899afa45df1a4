import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support import voices
from tests.support.servers import eventually
from tests.web.serving import Server


def test_the_first_start_prints_a_key_once_and_a_stop_finishes_what_has_begun(system, vendors):
    system.env |= vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}
    first = Server(system, key=None)
    assert first.url.startswith("http://127.0.0.1:")
    first.build_persona("moss", action="auto_recover")
    vendors.chat_latency = 1.5
    first.score("moss", voices.DRAFT, 202, id="unattended", wait=False)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(first.score, "moss", voices.DRAFT)
        eventually(lambda: len(vendors.requests) == 2)
        first.process.terminate()
        assert waiting.result()["outcome"] == "recovered"
    assert first.process.wait(60) == 0
    assert first.log().count(first.key) == 1

    second = Server(system, key=None)
    with second.client(first.key) as returning:
        assert returning.get("/v1/replies/unattended").json()["outcome"] == "recovered"
    assert "vd_" not in second.log()
    assert len(system.logs().splitlines()) == 6, "the key, the addresses twice, and nothing else"


def test_a_taken_port_is_named_before_any_key_is_made(system):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} on 127.0.0.1 is taken" in system.error("serve", "--port", port)
    assert system.json("key", "list") == []


def test_with_the_broker_down_work_is_still_accepted_but_waiting_fails(distributed, redis_server):
    distributed.env["VOICEDRIFT_MAX_BACKLOG"] = "1"
    examples, no_broker = (
        distributed.write("e.jsonl", voices.EXAMPLES),
        {"VOICEDRIFT_BROKER_URL": ""},
    )
    distributed.run("persona", "add", "moss", "--examples", examples, env=no_broker)
    api = Server(distributed)
    redis_server.kill()
    assert api.post("/v1/personas/moss/builds", status=202)["state"] == "building"

    api.score("moss", voices.DRAFT, 202, id="kept", wait=False)
    assert api.get("/v1/replies/kept", 202)["state"] == "pending"
    for wait, status, code in [(True, 503, "broker_unavailable"), (False, 429, "overloaded")]:
        refused = api.http.post("/v1/personas/moss/replies", json={"text": "Aye.", "wait": wait})
        assert (refused.status_code, refused.json()["error"]["code"]) == (status, code)
        assert int(refused.headers["retry-after"]) > 0
    metrics = api.http.get("/metrics").text
    assert "voicedrift_broker_up 0.0" in metrics
    assert "voicedrift_waiting_replies 1.0" in metrics

    redis_server.start()
    late = api.score("moss", voices.DRAFT, 503, id="late", timeout=0.2)["error"]
    assert (late["code"], late["details"]) == ("timeout", {"id": "late"})
    assert "WARNING The broker at" in api.log()
    assert "Traceback" not in api.log()
