"""The client against Redis, PostgreSQL and a worker."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import voices
from tests.support.servers import eventually
from voicedrift.errors import IdConflict, InvalidInput, TooLarge, UnknownPersona

GOOD = voices.IN_VOICE[0]


def test_check_returns_the_verdict_with_the_callers_details(client):
    verdict = client.check("moss", GOOD, "d1", "c1", metadata={"plan": "pro"}, turn=3, timeout=60)
    assert (verdict.id, verdict.conversation_id, verdict.metadata) == ("d1", "c1", {"plan": "pro"})
    assert (verdict.outcome, verdict.text, verdict.alert) == ("shipped", GOOD, False)


@pytest.mark.parametrize(
    ("persona", "outcome", "text"),
    [
        ("moss", "warned", voices.DRAFT),
        ("strict", "blocked", None),
        ("mended", "recovered", voices.REWRITE),
    ],
)
def test_check_and_a_handle_give_the_text_to_send(client, persona, outcome, text):
    checked = client.check(persona, voices.DRAFT, timeout=60)
    handle = client.submit(persona, voices.DRAFT, timeout=60)
    assert (checked.outcome, checked.text) == (outcome, text)
    assert handle.result(60) == checked.model_copy(update={"id": handle.id})


def test_asking_a_handle_again_makes_no_second_llm_call(client, served):
    before = len(served.vendors.requests)
    handle = client.submit("mended", voices.DRAFT, timeout=60)
    assert handle.result(60) == handle.result(60) == asyncio.run(handle.aresult(60))
    assert len(served.vendors.requests) == before + 2


def test_a_recovery_that_would_miss_the_timeout_gives_way_to_the_draft(client, slow_llm):
    verdict = client.check("mended", voices.DRAFT, timeout=4)
    assert (verdict.outcome, verdict.text) == ("warned", voices.DRAFT)
    assert "did not answer in time" in verdict.recovery


def test_the_workers_errors_keep_their_type(client):
    with pytest.raises(UnknownPersona, match="'nobody'"):
        client.check("nobody", GOOD, timeout=60)
    client.check("moss", GOOD, "taken", timeout=60)
    with pytest.raises(IdConflict):
        client.check("moss", voices.DRAFT, "taken", timeout=60)


def test_a_reply_submitted_for_an_unknown_persona_is_kept(client, served):
    handle = client.submit("not-yet", GOOD, timeout=60)
    eventually(lambda: handle.id in served.run("failures", "list", "--json").stdout)
    with pytest.raises(UnknownPersona):
        handle.result(60)


@pytest.mark.parametrize(
    ("arguments", "kind", "named"),
    [
        ({"text": None}, InvalidInput, "text"),
        ({"text": "a" * 100_001}, TooLarge, "text"),
        ({"id": ""}, InvalidInput, "id"),
        ({"metadata": {"when": object()}}, InvalidInput, "metadata"),
        ({"histroy": []}, InvalidInput, "histroy"),
        ({"timeout": 0}, InvalidInput, "timeout"),
        ({"timeout": None}, InvalidInput, "timeout"),
        ({"timeout": float("nan")}, InvalidInput, "timeout"),
    ],
)
def test_bad_arguments_are_refused_by_name(client, arguments, kind, named):
    for call in (client.check, client.submit):
        with pytest.raises(kind, match=f"`{named}`"):
            call(**{"persona": "moss", "text": GOOD} | arguments)


def test_threads_that_share_a_new_client_each_get_their_own_verdict(served):
    script = """
import json
from concurrent.futures import ThreadPoolExecutor
from voicedrift import Client
client = Client()
with ThreadPoolExecutor(64) as threads:
    verdicts = threads.map(lambda n: client.check("moss", f"Row {n}.", timeout=60), range(300))
print(json.dumps([verdict.text for verdict in verdicts]))
"""
    texts = json.loads(served.run("-c", script, program="python").stdout)
    assert texts == [f"Row {n}." for n in range(300)]


def test_racing_calls_under_one_id_agree(client, served):
    before = len(served.vendors.requests)
    with ThreadPoolExecutor(8) as threads:
        calls = [
            threads.submit(client.check, "mended", voices.DRAFT, "raced", timeout=60)
            for _ in range(8)
        ]
    assert {call.result().text for call in calls} == {voices.REWRITE}
    assert len(served.vendors.requests) == before + 2


FORKS = """
import os, sys
from voicedrift import Client
client = Client()
def own_verdicts(name):
    texts = [f"{name} waters row {n}." for n in range(20)]
    return [client.check("moss", text, timeout=60).text for text in texts] == texts
assert own_verdicts("before")
children = []
for n in range(3):
    if not (pid := os.fork()):
        sys.exit(not own_verdicts(f"child {n}"))
    children.append(pid)
assert own_verdicts("during")
print([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children])
assert own_verdicts("after")
"""


def test_a_used_client_works_on_both_sides_of_a_fork(served):
    assert served.run("-c", FORKS, program="python").stdout == "[0, 0, 0]\n"


def test_embedded_workers_start_in_a_fork_but_say_so_if_they_started_before(embedded):
    script = """
import os, sys
from voicedrift import Client, VoicedriftError
client = Client()
def in_a_child():
    if not (pid := os.fork()):
        try:
            print(client.check("moss", "Aye.", timeout=60).outcome)
        except VoicedriftError as error:
            print(error.code)
        sys.exit()
    os.waitpid(pid, 0)
in_a_child()
client.check("moss", "Aye.", timeout=60)
from voicedrift.broker import memory
memory.wait_until_idle = lambda *_: print("waits")
in_a_child()
"""
    printed = embedded.run("-c", script, program="python").stdout.split()
    assert printed == ["shipped", "bad_setting", "waits"], "only the workers' own process waits"


def test_many_coroutines_each_get_their_own_verdict(client):
    texts = [f"Row {n}." for n in range(100)]

    async def one(text):
        handle = await client.asubmit("moss", text, timeout=60)
        return await handle.aresult(60), await client.acheck("moss", text, timeout=60)

    async def main():
        return await asyncio.gather(*map(one, texts))

    assert [(a.text, b.text) for a, b in asyncio.run(main())] == [(text, text) for text in texts]


def test_the_loop_runs_while_a_check_waits_and_a_cancelled_reply_is_still_scored(
    client, served, slow_llm
):
    before = len(served.vendors.requests)

    async def main():
        waiting = asyncio.create_task(client.acheck("mended", voices.DRAFT, "left", timeout=60))
        # The LLM hangs, so this loop goes on only if the check leaves it free.
        while len(served.vendors.requests) == before:
            await asyncio.sleep(0.01)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        slow_llm()
        return await client.acheck("mended", voices.DRAFT, "left", timeout=60)

    assert asyncio.run(main()).outcome == "recovered"


def test_using_the_client_loads_no_heavy_library(served):
    script = """
import json, sys
from voicedrift import Client, errors, testing
client = Client()
client.check("moss", "Aye.", timeout=60), client.submit("moss", "Aye.").result(60)
print(json.dumps(list(sys.modules)))
"""
    loaded = set(json.loads(served.run("-c", script, program="python").stdout))
    assert "celery" in loaded
    assert not loaded & {"numpy", "sqlmodel", "sqlalchemy", "openai", "voyageai", "tokenizers"}
