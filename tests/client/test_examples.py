"""The files in examples/, run as their first lines say, against real workers."""

from pathlib import Path

import httpx
import pytest

from tests.support import voices
from tests.support.servers import eventually, free_port
from tests.support.system import System

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def host(served, tmp_path):
    with System(tmp_path, **served.env) as system:
        yield system


def start(host, example, port, env=None):
    if example == "django_app":
        script = EXAMPLES / "django_app.py"
        process = host.start(script, "runserver", port, "--noreload", program="python", env=env)
    else:
        options = ("--app-dir", EXAMPLES, f"{example}:app", "--port", port)
        process = host.start(*options, program="uvicorn", env=env)
    eventually(lambda: httpx.get(f"http://127.0.0.1:{port}"), errors=httpx.TransportError)
    return process


def chat(port, message):
    body = {"conversation_id": "example", "message": message}
    return httpx.post(f"http://127.0.0.1:{port}/chat", json=body, timeout=60).json()


def test_the_fastapi_app_sends_what_the_verdict_says(host):
    start(host, "fastapi_app", port := free_port())
    assert chat(port, voices.IN_VOICE[0]) == {"reply": voices.IN_VOICE[0], "outcome": "shipped"}
    assert chat(port, voices.DRAFT) == {"reply": voices.DRAFT, "outcome": "warned"}


def test_the_django_apps_alert_reaches_the_receiver_which_refuses_unsigned_posts(host):
    url = f"http://127.0.0.1:{(hook_port := free_port())}/hook"
    endpoint = host.json("webhook", "add", url, "--allow-private", "--event", "reply.drifted")
    receiver = start(host, "webhook_receiver", hook_port, {"WEBHOOK_SECRET": endpoint["secret"]})
    start(host, "django_app", port := free_port())

    answer = chat(port, voices.DRAFT)
    assert answer["reply"] == voices.DRAFT
    eventually(lambda: f'reply.drifted {{"id": "{answer["id"]}"' in receiver.log.read_text())
    assert httpx.post(url, json={"type": "reply.drifted", "data": {}}).status_code == 401
    assert "error" in chat(port, None)
    host.run("webhook", "remove", endpoint["id"])


@pytest.mark.parametrize("example", ["fastapi_app", "django_app"])
def test_the_apps_still_answer_with_the_broker_down(host, example):
    env = {"VOICEDRIFT_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}
    start(host, example, port := free_port(), env)
    assert chat(port, voices.DRAFT)["reply"] == voices.DRAFT
    assert "cannot be used" in host.logs()
