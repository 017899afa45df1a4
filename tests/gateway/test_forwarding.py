"""What goes upstream, what comes back, and who may ask."""

import asyncio
import json
import threading
from base64 import b64encode

import openai
import pytest

from tests.gateway import upstream as llm
from tests.gateway.conftest import CONTRACTS, HELLO, Gateway, read_until, text_of
from tests.support import voices
from tests.support.servers import eventually, free_port
from tests.support.system import System
from tests.web.serving import Server
from voicedrift.web.gateway import upstream as forwarding

GOOD = voices.IN_VOICE[0]
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize("persona", ["warn", "block", "recover"])
@pytest.mark.parametrize("shape", [llm.whole, llm.streamed])
def test_a_reply_in_voice_arrives_byte_for_byte_and_gets_a_verdict(
    gateway, upstream, persona, shape
):
    script = upstream.will(shape(GOOD), headers={"X-Request-Id": "r1", "Set-Cookie": "a=b"})
    response = gateway.raw(persona, script, user="u7")
    assert response.content == script.sent
    assert response.headers["x-request-id"] == "r1"
    assert "set-cookie" not in response.headers
    verdict = gateway.verdict_of(response)
    assert (verdict["outcome"], verdict["text"]) == ("shipped", GOOD)
    assert verdict["metadata"] == {"model": script.model, "user": "u7"}
    assert gateway.caller.get(f"/v1/replies/{verdict['id']}").json()["score"] == verdict["score"]


def test_the_request_goes_unchanged_with_our_key_and_none_of_the_callers_headers(gateway, upstream):
    script = upstream.will(llm.whole(GOOD))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 20 * 2**20}}
    messages = [{"role": "user", "content": [image, {"type": "text", "text": "What is it?"}]}]
    body = json.dumps({"model": script.model, "messages": messages, "api_base": "x"}).encode()
    body = body[:-1] + b',  "seed": 123456789012345678901234567890, "top_p": 1.00}'
    headers = {"OpenAI-Organization": "theirs", "Cookie": "a=b"}
    gateway.caller.post("/openai/warn/v1/chat/completions?a=b", content=body, headers=headers)
    [(sent_headers, sent)] = script.requests
    assert sent == body
    assert sent_headers["Authorization"] == f"Bearer {llm.KEY}"
    assert not any(word in str(sent_headers) for word in (gateway.chat_key, "theirs", "a=b"))


@pytest.mark.parametrize("own", [None, "system", "developer"])
def test_the_personas_prompt_is_added_only_without_a_system_message(gateway, upstream, own):
    if not own:
        body = {"name": "prompted", "prompt": voices.PROMPT, "examples": voices.EXAMPLES}
        gateway.ended(f"/v1/builds/{gateway.post('/v1/personas', body, 202)['id']}")
    messages = [{"role": own, "content": "Be brief."}, *HELLO] if own else HELLO
    gateway.chat("prompted", script := upstream.will(llm.whole(GOOD)), messages, seed=2**70)
    sent = json.loads(script.requests[0][1])
    added = [] if own else [{"role": "system", "content": voices.PROMPT}]
    assert (sent["messages"], sent["seed"]) == ([*added, *messages], 2**70)


@pytest.mark.parametrize("persona", CONTRACTS)
def test_tool_calls_and_reasoning_pass(gateway, upstream, persona):
    steps = [b": keep-alive\n\n", llm.delta(reasoning_content="Hm"), llm.delta(tool_calls=[CALL])]
    script = upstream.will([*steps, llm.delta(finish_reason="tool_calls"), llm.DONE])
    assert gateway.raw(persona, script).content == script.sent
    message = {"role": "assistant", "content": None, "tool_calls": [CALL]}
    script = upstream.will({"choices": [{"index": 0, "message": message}]})
    response = gateway.raw(persona, script)
    assert response.content == script.sent
    assert "x-voicedrift-reply-id" not in response.headers


def test_a_call_that_the_gateway_lacks_is_told_what_to_do(gateway):
    with pytest.raises(openai.NotFoundError, match="no Responses API; use chat completions"):
        gateway.sdk("warn").responses.create(model="m", input="Hello?")
    without_version = gateway.sdk("warn").with_options(base_url=f"{gateway.url}/openai/warn")
    with pytest.raises(openai.NotFoundError, match="base URL is /openai/PERSONA/v1"):
        without_version.chat.completions.create(model="m", messages=HELLO)


def test_a_login_in_the_upstreams_address_is_sent(upstream, monkeypatch):
    script, url = upstream.will(llm.whole(GOOD)), upstream.env["OPENAI_BASE_URL"]
    monkeypatch.setenv("OPENAI_BASE_URL", url.replace("//", "//me:secret@"))

    async def ask():
        body = json.dumps({"model": script.model}).encode()
        try:
            async with forwarding.request("POST", "/chat/completions", body) as answer:
                return await answer.whole()
        finally:
            await forwarding.close()

    assert asyncio.run(ask()) == script.sent
    assert script.requests[0][0]["Authorization"] == f"Basic {b64encode(b'me:secret').decode()}"


def test_each_choice_gets_a_verdict_of_its_own(gateway, upstream):
    mixed = zip(llm.words(GOOD), llm.words(voices.DRAFT, 1), strict=False)
    turns = [step for pair in mixed for step in pair]
    rest = llm.words(GOOD)[len(turns) // 2 :] + llm.words(voices.DRAFT, 1)[len(turns) // 2 :]
    script = upstream.will([*turns, *rest, llm.delta(0, "stop"), *llm.ending(1)])
    response = gateway.raw("warn", script, n=2)
    assert response.content == script.sent
    first = gateway.verdict_of(response)
    second = gateway.verdict(f"{first['id']}-1")
    assert (first["text"], second["text"], second["outcome"]) == (GOOD, voices.DRAFT, "warned")
    assert first["conversation_id"] and not second["conversation_id"]
    chunks = list(gateway.chat("recover-sentence", script, n=2).parse())
    said = [text_of(c for c in chunks if c.choices and c.choices[0].index == i) for i in (0, 1)]
    assert said == [GOOD, voices.REWRITE]


@pytest.mark.parametrize("persona", ["warn", "block"])
def test_upstream_errors_pass_but_never_our_key(gateway, upstream, persona):
    error = {"error": {"message": "Slow down.", "code": "rate_limit_exceeded", "odd": True}}
    script = upstream.will(error, status=429, headers={"Retry-After": "7"})
    response = gateway.raw(persona, script, stream=True)
    assert (response.status_code, response.content) == (429, script.sent)
    assert response.headers["retry-after"] == "7"
    refusal = upstream.will({"error": {"message": f"Bad key {llm.KEY}."}}, status=401)
    assert gateway.raw(persona, refusal).json() == {"error": {"message": "Bad key ***."}}


def test_a_redirect_is_not_followed(gateway, upstream):
    again = upstream.env["OPENAI_BASE_URL"] + "/chat/completions"
    script = upstream.will({}, status=307, headers={"Location": again})
    response = gateway.raw("warn", script)
    assert (response.status_code, len(script.requests)) == (307, 1)
    assert "location" not in response.headers


def test_models_are_the_upstreams(gateway):
    assert [model.odd for model in gateway.sdk("warn").models.list()] == [1]
    with pytest.raises(openai.NotFoundError) as refused:
        gateway.sdk("nobody").models.list()
    assert refused.value.code == "unknown_persona"


def test_only_a_chat_key_for_that_persona_spends_money(gateway, upstream):
    script, create = upstream.will(llm.whole(GOOD)), ("key", "create", "other", "--scope")
    scoring = gateway.system.json(*create, "score")["key"]
    limited = gateway.system.json(*create, "chat", "--persona", "block*")

    def status(persona, key):
        try:
            gateway.sdk(persona, key).chat.completions.create(model=script.model, messages=HELLO)
        except openai.APIStatusError as error:
            return error.status_code
        return 200

    keys = ["nonsense", llm.KEY, scoring, limited["key"]]
    assert [status("warn", key) for key in keys] == [401, 401, 403, 403]
    assert not script.requests
    assert status("block", limited["key"]) == 200
    gateway.system.run("key", "revoke", limited["id"])
    eventually(lambda: status("block", limited["key"]) == 401)


@pytest.mark.parametrize("body", [b"", b"[]", b"{nope"])
def test_a_body_that_is_no_object_is_refused(gateway, body):
    response = gateway.caller.post("/openai/warn/v1/chat/completions", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (422, "invalid_input")


def test_under_warn_tokens_pass_before_the_reply_ends(gateway, upstream):
    steps = [*llm.words("Certainly! You"), go_on := threading.Event(), *llm.words(" can, surely.")]
    response = gateway.chat("warn", upstream.will([*steps, *llm.ending()]))
    stream = response.parse()
    assert read_until(stream, "You") == "Certainly! You"
    go_on.set()
    assert text_of(stream) == " can, surely."
    assert gateway.verdict_of(response)["text"] == "Certainly! You can, surely."


@pytest.mark.parametrize("persona", ["warn", "block-sentence"])
def test_a_caller_who_hangs_up_cancels_the_upstream_request(gateway, upstream, persona):
    before = gateway.unscored(persona, "disconnected")
    script = upstream.will([*llm.words(GOOD), threading.Event(), *llm.ending()])
    response = gateway.chat(persona, script)
    with response.parse() as stream:
        read_until(stream, GOOD[:20])
    assert script.hung_up.wait(60)
    eventually(lambda: gateway.unscored(persona, "disconnected") == before + 1)
    gateway.get(f"/v1/replies/{response.headers['x-voicedrift-reply-id']}", 404)


def test_so_does_one_who_has_had_no_byte(gateway, upstream):
    script = upstream.will([*llm.words(GOOD), threading.Event()])
    with pytest.raises(openai.APITimeoutError):
        impatient = gateway.sdk("block").with_options(timeout=1, max_retries=0)
        impatient.chat.completions.create(model=script.model, messages=HELLO, stream=True)
    assert script.hung_up.wait(60)


@pytest.mark.parametrize("persona", ["warn", "block-sentence"])
def test_a_caller_who_leaves_at_the_last_word_has_had_a_whole_reply(gateway, upstream, persona):
    last = llm.delta(0, "stop", content=GOOD[-1])
    response = gateway.chat(
        persona, upstream.will([*llm.words(GOOD[:-1]), last, threading.Event()])
    )
    with response.parse() as stream:
        next(chunk for chunk in stream if chunk.choices[0].finish_reason)
    assert gateway.verdict_of(response)["text"] == GOOD


BROKEN = {
    "dropped": [llm.BREAK],
    "dropped in an event": [b'data: {"choi', llm.BREAK],
    "ended early": [],
    "error event": [b'data: {"error": {"message": "Overloaded."}}\n\n', llm.DONE],
    "error as its finish": [llm.delta(0, "error"), llm.DONE],
}


@pytest.mark.parametrize("how", BROKEN)
def test_a_stream_that_breaks_is_not_scored_and_the_caller_can_tell(gateway, upstream, how):
    before = gateway.unscored("warn", "upstream_failed")
    script = upstream.will([*llm.words(GOOD), *BROKEN[how]])
    response = gateway.raw("warn", script)
    assert response.content.startswith(script.sent.rpartition(b"\n\n")[0])
    assert b'"error"' in response.content
    assert all(json.loads(line[5:]) for line in response.content.splitlines() if b"{" in line)
    eventually(lambda: gateway.unscored("warn", "upstream_failed") == before + 1)
    gateway.get(f"/v1/replies/{response.headers['x-voicedrift-reply-id']}", 404)

    held = gateway.raw("block", script)
    assert (held.status_code, set(held.json())) == (502, {"error"})
    assert GOOD.split()[1] not in held.text


def test_conversations_follow_their_header_or_their_history(gateway, upstream):
    def say(messages, text, **options):
        response = gateway.chat("warn", upstream.will(llm.whole(text)), messages, **options)
        turn = {"role": "assistant", "content": text.split("</think>")[-1].strip()}
        return [*messages, turn], gateway.verdict_of(response)["conversation_id"]

    def asked(number):
        return {"role": "user", "content": f"Question {number}?"}

    greeting = {"role": "assistant", "content": "Morning."}
    history, first = say([greeting, asked(1)], f"<think>Hm.</think> {voices.IN_VOICE[0]}\n")
    history, second = say([*history, asked(2)], voices.IN_VOICE[1])
    _, without_old_turns = say([*history[-2:], asked(3)], voices.IN_VOICE[2])
    assert first == second == without_old_turns
    assert say([greeting, asked(1)], voices.IN_VOICE[3])[1] != first
    assert say([greeting, asked(1)], voices.IN_VOICE[0], user="someone else")[1] != first
    assert say(history, GOOD, extra_headers={"X-Conversation-Id": "c9"})[1] == "c9"


def test_a_gateway_with_a_bad_upstream_says_so(tmp_path, upstream):
    port = free_port()
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/openai/warn/v1", "OPENAI_API_KEY": "admin"}
    with System(tmp_path, **env) as system:
        gateway, script = Gateway(system, upstream, ["warn"]), upstream.will(llm.whole(GOOD))
        unreachable = gateway.raw("warn", script)
        assert unreachable.status_code == 502
        assert "OPENAI_BASE_URL" in unreachable.json()["error"]["message"]
        Server(system, "admin", port)
        assert "leads to a gateway" in gateway.raw("warn", script).json()["error"]["message"]
