"""The main job from end to end, the same embedded and on Redis, PostgreSQL and two workers."""

import json

import pytest

from tests.support import voices
from tests.support.servers import eventually

CHECK = """
import sys
from voicedrift import Client
history = [{"role": "user", "content": "Can I send these back?"}]
print(Client().check("moss", sys.argv[1], messages=history, timeout=60).model_dump_json())
"""


@pytest.fixture(params=["system", "distributed"])
def running(request, vendors):
    system = request.getfixturevalue(request.param)
    system.fork_server = None  # Exactly as users start them.
    system.env |= vendors.env | {"VOICEDRIFT_LLM_MODEL": "loopback"}
    if request.param == "distributed":
        for name in ("one", "two"):
            system.start("-A", "voicedrift.workers", "worker", "-n", name, program="celery")
        eventually(lambda: system.logs().count("[queues]") == 2)
    return system


def test_build_score_warn_recover_and_block(running, vendors, receiver):
    endpoint = running.json("webhook", "add", receiver.url, "--allow-private")

    built = running.json(
        "persona", "add", "moss", "--prompt", running.write("p.txt", voices.PROMPT)
    )
    assert built["fingerprint_version"] == 1
    assert built["versions"][0]["replies"] == 50
    assert len(vendors.requests) == 50 + 50 + 25 + 40, "in persona, without, restated, moments"

    shipped = running.json("score", "moss", voices.IN_VOICE[0])
    assert (shipped["outcome"], shipped["alert"]) == ("shipped", False)
    assert shipped["text"] == voices.IN_VOICE[0]

    warned = running.json("score", "moss", voices.DRAFT, "--id", "r1")
    assert (warned["outcome"], warned["alert"], warned["text"]) == ("warned", True, voices.DRAFT)
    assert warned["reasons"]
    [delivery] = eventually(lambda: receiver.of_type("reply.drifted"))
    assert delivery.verify(endpoint["secret"])["data"]["id"] == "r1"
    assert running.json("score", "moss", voices.DRAFT, "--id", "r1") == warned

    running.run("persona", "set", "moss", "--action", "auto_recover")
    recovered = json.loads(running.run("-c", CHECK, voices.DRAFT, program="python").stdout)
    assert (recovered["outcome"], recovered["text"]) == ("recovered", voices.REWRITE)
    assert recovered["score"] <= recovered["threshold"] < recovered["original_score"]
    assert "Can I send these back?" in json.dumps(vendors.requests[-2].body)
    eventually(lambda: receiver.of_type("reply.recovered"))

    running.run("persona", "set", "moss", "--action", "block")
    blocked = running.json("score", "moss", voices.DRAFT, status=3)
    assert (blocked["outcome"], blocked["text"]) == ("blocked", None)
    eventually(lambda: receiver.of_type("reply.blocked"))

    assert len(receiver.of_type("reply.drifted")) == len(receiver.of_type("build.finished")) == 1
    assert "Traceback" not in running.logs()
