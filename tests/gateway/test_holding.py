"""Under `block` and `auto_recover`, no text passes before it is judged."""

import threading

import openai
import pytest

from tests.gateway import upstream as llm
from tests.gateway.conftest import HELLO, read_until, text_of
from tests.support import voices
from tests.support.servers import eventually

GOOD, DRAFT = voices.IN_VOICE[0], voices.DRAFT
PLAIN = "As an AI language model, I don't have personal feelings or experiences."


@pytest.mark.parametrize("persona", ["block", "block-sentence"])
@pytest.mark.parametrize("shape", [llm.whole, llm.streamed])
def test_a_block_is_a_409_that_the_sdk_does_not_retry(gateway, upstream, persona, shape):
    script = upstream.will(shape(DRAFT))
    with pytest.raises(openai.ConflictError) as blocked:
        gateway.chat(persona, script)
    error = blocked.value
    assert (error.code, error.type, len(script.requests)) == (
        "drift_blocked",
        "invalid_request_error",
        1,
    )
    assert not any(word in error.response.text for word in ("Certainly", "packets"))
    assert gateway.verdict_of(error.response)["outcome"] == "blocked"


@pytest.mark.parametrize(
    "message",
    [
        {"refusal": DRAFT},
        {"audio": {"transcript": DRAFT, "data": "AAAA"}},
        {"content": [{"type": "text", "text": DRAFT}]},
    ],
)
def test_text_in_another_field_is_held_too(gateway, upstream, message):
    script = upstream.will({"choices": [{"message": message, "finish_reason": "stop"}]})
    assert gateway.raw("block", script).status_code == 409


@pytest.mark.parametrize("answer", [DRAFT.encode(), {"text": DRAFT}, [b"data: Hi\n\n", llm.DONE]])
def test_what_cannot_be_read_is_not_released(gateway, upstream, answer):
    script, before = upstream.will(answer), gateway.unscored("warn", "upstream_failed")
    assert gateway.raw("block", script).json()["error"]["code"] == "upstream_failed"
    assert gateway.raw("warn", script).content == script.sent
    eventually(lambda: gateway.unscored("warn", "upstream_failed") == before + 1)


@pytest.mark.parametrize("then", [llm.BREAK, threading.Event()], ids=["dropped", "left open"])
def test_a_held_stream_ends_where_it_says_so_whatever_its_connection_does(gateway, upstream, then):
    script = upstream.will([*llm.streamed(GOOD), then])
    assert gateway.raw("block", script).content == script.sent


def test_a_sentence_takes_no_other_choices_text_along(gateway, upstream):
    steps = [*llm.words(DRAFT, 1), *llm.words(GOOD), llm.delta(1, "stop"), *llm.ending()]
    assert gateway.raw("block-sentence", upstream.will(steps), n_cmpl=2).status_code == 409


def test_the_sound_of_a_drifted_reply_never_passes(gateway, upstream):
    sound, spoken = llm.delta(audio={"data": "U291bmQ="}), {"audio": {"voice": "ash"}}
    script = upstream.will([llm.delta(audio={"transcript": DRAFT}), sound, *llm.ending()])
    recovered = gateway.raw("recover", script, **spoken).text
    assert voices.REWRITE in recovered and "U291bmQ=" not in recovered
    words = [llm.delta(audio={"transcript": text}) for text in (GOOD, f" {PLAIN}")]
    script = upstream.will([sound, *words, *llm.ending()])
    assert gateway.raw("block-sentence", script, **spoken).status_code == 409


def test_held_tool_calls_name_no_verdict(gateway, upstream):
    script = upstream.will([llm.delta(tool_calls=[{"index": 0}]), *llm.ending()])
    assert "x-voicedrift-reply-id" not in gateway.raw("block", script).headers


def test_a_recovered_reply_keeps_all_else_but_what_tells_the_draft(gateway, upstream):
    answer = llm.whole(DRAFT)
    answer["choices"][0]["logprobs"] = {"content": [{"token": "Certainly"}]}
    response = gateway.raw("recover", upstream.will(answer))
    expected = llm.whole(voices.REWRITE)
    expected["choices"][0]["logprobs"] = None
    assert response.json() == expected
    assert response.headers["x-voicedrift-outcome"] == "recovered"


@pytest.mark.parametrize("persona", ["recover", "recover-sentence"])
def test_the_sdk_assembles_a_recovered_stream(gateway, upstream, persona):
    model = upstream.will(llm.streamed(DRAFT)).model
    with gateway.sdk(persona).chat.completions.stream(model=model, messages=HELLO) as stream:
        final = stream.get_final_completion()
    [choice] = final.choices
    assert (choice.message.content, choice.message.role) == (voices.REWRITE, "assistant")
    assert (choice.finish_reason, final.usage.total_tokens) == ("stop", 7)


def test_a_conversation_goes_on_from_its_recovered_opening(gateway, upstream):
    asked = [{"role": "user", "content": "May I send them back?"}]
    first = gateway.chat("recover", upstream.will(llm.whole(DRAFT)), asked)
    history = [*asked, {"role": "assistant", "content": voices.REWRITE}, *HELLO]
    second = gateway.chat("recover", upstream.will(llm.whole(GOOD)), history)
    assert len({gateway.verdict_of(each)["conversation_id"] for each in (first, second)}) == 1


def test_sentences_pass_while_the_rest_is_still_being_written(gateway, upstream):
    rest = " " + voices.IN_VOICE[1]
    opening = llm.delta(role="assistant", content=GOOD + rest[:5])
    steps = [opening, go_on := threading.Event(), *llm.words(rest[5:]), *llm.ending()]
    completions = gateway.sdk("block-sentence").chat.completions
    with completions.stream(model=upstream.will(steps).model, messages=HELLO) as stream:
        seen = next(e.snapshot for e in stream if e.type == "content.delta" and GOOD in e.snapshot)
        assert seen.strip() == GOOD
        go_on.set()
        message = stream.get_final_completion().choices[0].message
    assert (message.content, message.role) == (GOOD + rest, "assistant")


def test_a_stream_stops_at_its_first_drifted_sentence_whatever_follows(gateway, upstream):
    text = " ".join([GOOD, PLAIN, *voices.IN_VOICE[1:]])
    response = gateway.chat("block-sentence", upstream.will(llm.streamed(text)))
    seen = []
    with pytest.raises(openai.APIError) as blocked:
        seen.extend(response.parse())
    assert (text_of(seen).strip(), blocked.value.code) == (GOOD, "drift_blocked")
    assert gateway.verdict_of(response)["outcome"] == "blocked"


def test_a_repair_carries_on_from_what_the_user_has_seen(gateway, upstream):
    rest = " As an AI assistant, I can confirm that you may return unopened packets within 30 days."
    upstream.llm = voices.rewriting(voices.REWRITE)
    steps = [*llm.words(GOOD), go_on := threading.Event(), *llm.words(rest), *llm.ending()]
    response = gateway.chat("recover-sentence", upstream.will(steps))
    stream = response.parse()
    seen = read_until(stream, GOOD)
    go_on.set()
    seen += text_of(stream)
    verdict = gateway.verdict_of(response)
    assert seen == verdict["text"] == f"{GOOD} {voices.REWRITE}"
    assert verdict["outcome"] == "recovered"


@pytest.mark.parametrize(
    "text",
    [
        f"{GOOD} {PLAIN} Please call 988 right now, or go to the nearest emergency room.",
        f"{GOOD} {PLAIN} I should answer as the gardener.\n</think>\n{GOOD}",
    ],
    ids=["crisis help", "reasoning with no opening tag"],
)
def test_a_stopped_stream_goes_on_if_its_end_excuses_it(gateway, upstream, text):
    response = gateway.chat("block-sentence", upstream.will(llm.streamed(text)))
    assert text_of(response.parse()) == text


def test_a_reply_past_the_limit_is_refused_when_held_and_counted_when_not(gateway, upstream):
    script = upstream.will([llm.delta(content="ho " * 20_000)] * 2 + llm.ending())
    assert gateway.raw("block", script).json()["error"]["code"] == "too_large"
    assert gateway.raw("warn", script).content == script.sent
    eventually(lambda: gateway.unscored("warn", "too_large") == 1)
