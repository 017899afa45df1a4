import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.vendors import CHAT, Response
from voicedrift.errors import ProviderRejected, ProviderUnavailable, from_code
from voicedrift.providers import UnusableAnswer, complete, openai_api

MESSAGES = [{"role": "system", "content": "You are a pirate."}, {"role": "user", "content": "Hi!"}]


def error(message, code=None):
    return lambda messages: Response({"error": {"message": message, "code": code}}, 400)


def test_the_answer_comes_back_from_one_request(server, rate_limit):
    server.chat = lambda messages: f" Arr, {messages[-1]['content']}\n"
    assert complete(MESSAGES, rate_limit, max_tokens=200) == "Arr, Hi!"

    (request,) = server.requests
    assert request.path == CHAT
    assert request.body == {"model": "chat-model", "messages": MESSAGES, "max_tokens": 200}
    assert 200 < rate_limit[0] < 250


def test_openai_itself_gets_the_newer_limit_field(server, configure, monkeypatch, rate_limit):
    client = openai_api._client()
    monkeypatch.setattr(openai_api, "_client", lambda: client)
    configure(OPENAI_BASE_URL=None)

    complete(MESSAGES, rate_limit, max_tokens=200)
    (request,) = server.requests
    assert request.body["max_completion_tokens"] == 200
    assert "max_tokens" not in request.body


def test_a_reasoning_model_gets_room_to_think_from_then_on(server, rate_limit):
    server.reasoning_tokens = 3_000
    server.chat = lambda messages: "Arr."
    assert complete(MESSAGES, rate_limit, max_tokens=200) == "Arr."
    assert len(server.requests) == len(rate_limit) == 3

    assert complete(MESSAGES, rate_limit, max_tokens=200) == "Arr."
    assert len(server.requests) == 4


def test_endless_reasoning_is_a_cut_off_answer(server, rate_limit):
    server.reasoning_tokens = 100_000
    with pytest.raises(UnusableAnswer, match="cut off"):
        complete(MESSAGES, rate_limit)
    assert len(server.requests) == 3


@pytest.mark.parametrize("thinking", ["<think>" + "Hmm. " * 500 + "</think>", "Hmm.\n</think>"])
def test_thinking_left_in_the_answer_is_removed(server, rate_limit, thinking):
    server.chat = lambda messages: f"{thinking}\n\nArr."
    assert complete(MESSAGES, rate_limit, max_tokens=200) == "Arr."


def test_an_answer_about_think_tags_is_kept(server, rate_limit):
    answer = "They look like this:\n<think>\nHmm.\n</think>\nArr."
    server.chat = lambda messages: answer
    assert complete(MESSAGES, rate_limit) == answer


def test_a_reasoning_model_with_a_small_context_still_answers(server, rate_limit):
    def chat(messages):
        if server.requests[-1].body.get("max_tokens", 0) > 4_096:
            return error("This model's maximum context length is 4096 tokens.")(messages)
        return "<think>" + "Hmm. " * 500 + "</think>Arr."

    server.chat = chat
    assert complete(MESSAGES, rate_limit, max_tokens=200) == "Arr."


def test_a_limit_above_the_models_own_is_dropped(server, rate_limit):
    def chat(messages):
        limited = "max_tokens" in server.requests[-1].body
        return error("max_tokens is too large: 20000.")(messages) if limited else "Arr."

    server.chat = chat
    assert complete(MESSAGES, rate_limit, max_tokens=20_000) == "Arr."


def test_blank_lines_do_not_put_off_the_timeout(server, configure, rate_limit):
    configure(VOICEDRIFT_LLM_TIMEOUT=0.1)
    server.chat = lambda messages: Response({"choices": []}, padding=100)
    with pytest.raises(ProviderUnavailable, match="in time"):
        complete(MESSAGES, rate_limit)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("refusal", "refused"),
        ("filtered", "refused"),
        ("cut_off", "cut off"),
        ("empty", "empty"),
        ("no_choices", "empty"),
    ],
)
def test_an_unusable_answer_says_why_and_is_left_to_the_caller(server, rate_limit, fault, words):
    server.fail(fault)
    with pytest.raises(UnusableAnswer, match=words) as caught:
        complete(MESSAGES, rate_limit)
    assert len(server.requests) == 1
    assert type(from_code(caught.value.code, "")) is UnusableAnswer


@pytest.mark.parametrize(
    ("chat", "words"),
    [
        (error("The prompt was filtered.", "content_filter"), "refused"),
        (error("Could not finish the message because max_tokens was reached."), "cut off"),
    ],
)
def test_an_unusable_answer_may_come_as_an_error(server, rate_limit, chat, words):
    server.chat = chat
    with pytest.raises(UnusableAnswer, match=words):
        complete(MESSAGES, rate_limit)


def test_a_prompt_past_the_context_is_permanent(server, rate_limit):
    server.chat = error("This model's maximum context length is 8192 tokens.")
    with pytest.raises(ProviderRejected, match="too long"):
        complete(MESSAGES, rate_limit)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "body", [None, {}, {"choices": None}, {"choices": [{}]}, {"choices": [{"message": "Arr."}]}]
)
def test_a_body_of_the_wrong_shape_is_temporary(server, rate_limit, body):
    server.chat = lambda messages: Response(body)
    with pytest.raises(ProviderUnavailable, match="not valid"):
        complete(MESSAGES, rate_limit)


def test_text_that_utf8_cannot_hold_is_replaced(server, rate_limit):
    server.chat = lambda messages: messages[0]["content"] + "\x00"
    assert (
        complete([{"role": "user", "content": "שלום 😀 \ud800"}], rate_limit)
        == "שלום 😀 \ufffd\ufffd"
    )


def test_sixty_four_calls_are_in_flight_at_once(server, rate_limit):
    all_arrived = threading.Barrier(64, timeout=30)

    def chat(messages):
        all_arrived.wait()
        return messages[0]["content"]

    server.chat = chat
    prompts = [f"Scenario {n}" for n in range(64)]
    with ThreadPoolExecutor(64) as pool:
        answers = pool.map(
            lambda text: complete([{"role": "user", "content": text}], rate_limit), prompts
        )
    assert list(answers) == prompts


def choice(**fields):
    return Response({"choices": [{"index": 0, **fields}]})


@pytest.mark.parametrize("shown", [{}, {"message": {"role": "assistant", "content": "Arr, the"}}])
def test_thinking_that_leaves_no_trace_gets_room_too(server, rate_limit, shown):
    def gemini(messages):
        room = server.requests[-1].body["max_tokens"] > 3_000
        return "Arr." if room else choice(finish_reason="length", **shown)

    server.chat = gemini
    assert [complete(MESSAGES, rate_limit) for _ in range(2)] == ["Arr.", "Arr."]
    assert len(server.requests) == 3


def test_content_in_parts_is_joined_without_the_thinking(server, rate_limit):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
        {"type": "text", "text": "Arr, "},
        {"type": "text", "text": "matey."},
    ]
    server.chat = lambda messages: choice(message={"content": parts}, finish_reason="stop")
    assert complete(MESSAGES, rate_limit) == "Arr, matey."


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "System role not supported"),
        (500, "System role not supported"),
        (400, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
)
def test_a_template_without_a_system_role_gets_the_prompt_from_the_user(
    server, rate_limit, status, words
):
    def template(messages):
        if [turn["role"] for turn in messages] != ["user"]:
            return Response({"error": {"message": words}}, status)
        return messages[0]["content"]

    server.chat = template
    for _ in range(2):
        assert complete(MESSAGES, rate_limit) == "You are a pirate.\n\nHi!"
    assert len(server.requests) == 3

    server.chat = error(words)
    with pytest.raises(ProviderRejected, match="chat template"):
        complete(MESSAGES, rate_limit)


def test_an_answer_broken_off_by_an_error_is_never_used(server, rate_limit):
    server.chat = lambda messages: "Arr."
    server.fail("broken_off", times=1)
    assert complete(MESSAGES, rate_limit) == "Arr."
    server.fail("broken_off")
    with pytest.raises(ProviderUnavailable, match="failed on its side"):
        complete(MESSAGES, rate_limit)


FLAGGED = {"code": 403, "message": "a/b requires moderation on C. Your input was flagged for x."}
NO_CREDIT = {"message": "Your credit balance is too low to access the Anthropic API."}


@pytest.mark.parametrize(
    ("response", "kind", "words"),
    [
        (Response({"error": {"code": 402, "message": "No."}}), ProviderRejected, "add credit"),
        (Response({"error": {"code": 429, "message": "No."}}), ProviderUnavailable, "LLM_RPM"),
        (Response({"error": "Overloaded."}), ProviderUnavailable, "failed on its side;"),
        (choice(message={"content": "Arr"}, error={"code": 502}), ProviderUnavailable, "502"),
        (Response({"error": FLAGGED}, 403), UnusableAnswer, "refused to answer"),
        (Response({"error": NO_CREDIT}, 400), ProviderRejected, "add credit"),
        (
            Response([{"error": {"message": "Please pass a valid API key"}}], 400),
            ProviderRejected,
            "check OPENAI_API_KEY",
        ),
    ],
)
def test_the_advice_fits_the_error_whatever_its_status(server, rate_limit, response, kind, words):
    server.chat = lambda messages: response
    with pytest.raises(kind, match=words):
        complete(MESSAGES, rate_limit)
