"""The LLM that answers scenarios and rewrites drifting replies."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

from voicedrift.errors import BadSetting
from voicedrift.providers import openai_api
from voicedrift.providers.failures import Cause, Failed, Service, UnusableAnswer, from_body
from voicedrift.providers.requests import RateLimit, count_tokens, send
from voicedrift.settings import settings
from voicedrift.text import storable

LLM = Service("The LLM", openai_api.KEY, openai_api.URL, "VOICEDRIFT_LLM")

# Reasoning counts against the token limit, so a model seen to reason gets this much more.
REASONING_TOKENS = 8_192
# A token limit up to this is not what makes a request too long.
_SAFE_LIMIT = 2_048
_TOKENS_PER_MESSAGE = 4
# Servers that do not parse reasoning leave it in the answer, some without its opening tag.
_THINKING = re.compile(r"\A(\s*<think>.*?(</think>|\Z)|((?!<think>).)*?\n</think>)", re.DOTALL)
# Finish reasons of an answer that the server broke off: OpenRouter and Mistral, vLLM, DeepSeek.
BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


@dataclass
class _Capabilities:
    """What a model on a server has shown about itself in this process."""

    model: str
    limit_field: str
    reasons: bool = False
    system_role: bool = True


@dataclass(frozen=True)
class _Answer:
    text: str = ""
    refused: bool = False
    cut_off: bool = False
    reasoned: bool = False


def llm_configured() -> bool:
    return settings().llm_model is not None


def check_llm(model: str | None = None) -> None:
    """Raise `BadSetting` unless this model, or else the configured one, can be called."""
    if not (model or llm_configured()):
        raise BadSetting(
            f"No LLM is configured; set {LLM.prefix}_MODEL, and {LLM.key} or {LLM.url}."
        )
    openai_api.access()


def complete(
    messages: list[dict[str, str]],
    rate_limit: RateLimit,
    *,
    max_tokens: int = 1_024,
    model: str | None = None,
) -> str:
    """The model's answer. `max_tokens` is room for the answer itself, reasoning aside."""
    check_llm(model)
    capabilities = _capabilities(model or settings().llm_model, openai_api.access()[1])
    messages = [{name: storable(value) for name, value in turn.items()} for turn in messages]
    try:
        answer = _ask(messages, rate_limit, max_tokens, capabilities)
    except Failed as failed:
        raise failed.explain(LLM) from None
    if answer.refused:
        raise UnusableAnswer("The LLM refused to answer; ask again or change the prompt.")
    if answer.cut_off:
        raise UnusableAnswer("The LLM's answer was cut off at the token limit; ask again.")
    if not answer.text:
        raise UnusableAnswer("The LLM's answer was empty; ask again.")
    return answer.text


@cache
def _capabilities(model: str, url: str | None) -> _Capabilities:
    # Ollama ignores the newer field, and OpenAI's reasoning models reject the older.
    return _Capabilities(model, "max_tokens" if url else "max_completion_tokens")


def _ask(
    messages: list[dict[str, str]],
    rate_limit: RateLimit,
    max_tokens: int,
    capabilities: _Capabilities,
    *,
    limited: bool = True,
) -> _Answer:
    """Ask, and ask differently if the response shows how. Each correction is made once."""
    field, has_room = capabilities.limit_field, capabilities.reasons
    has_system_role = capabilities.system_role
    limit = max_tokens + has_room * REASONING_TOKENS
    prompt = sum(count_tokens(turn.get("content", "")) + _TOKENS_PER_MESSAGE for turn in messages)
    # No temperature: reasoning models reject it.
    body = {
        "model": capabilities.model,
        "messages": messages if has_system_role else _without_system_role(messages),
        **({field: limit} if limited else {}),
    }
    try:
        answer = send(lambda: _read(openai_api.chat(**body)), rate_limit, prompt + limit)
    except Failed as failed:
        if field == "max_tokens" and "Use 'max_completion_tokens'" in failed.detail:
            capabilities.limit_field = "max_completion_tokens"
            return _ask(messages, rate_limit, max_tokens, capabilities)
        if failed.cause is Cause.ROLES and has_system_role:
            capabilities.system_role = False
            return _ask(messages, rate_limit, max_tokens, capabilities, limited=limited)
        if failed.cause is Cause.TOO_LONG and limited and limit > _SAFE_LIMIT:
            # The limit may be more than the model allows; then the model's own applies.
            return _ask(messages, rate_limit, max_tokens, capabilities, limited=False)
        answer = _read_failure(failed)
    # Gemini shows no reasoning. The only sign is an answer cut off short of the limit.
    if answer.cut_off and (answer.reasoned or count_tokens(answer.text) < limit) and not has_room:
        capabilities.reasons = True
        return _ask(messages, rate_limit, max_tokens, capabilities)
    return answer


def _without_system_role(messages: list[dict[str, str]]) -> list[dict[str, str]]:
    """The same text in the shape that every chat template takes: user and assistant in turn."""
    turns = groupby(messages, lambda turn: "assistant" if turn["role"] == "assistant" else "user")
    return [
        {"role": role, "content": "\n\n".join(turn.get("content", "") for turn in run)}
        for role, run in turns
    ]


def _read(response: Any) -> _Answer:
    try:
        if response["choices"] == []:
            return _Answer()
        choice = response["choices"][0]
        ending = choice.get("finish_reason") or ""
        if choice.get("error") or ending in BROKEN_OFF:
            raise from_body(choice.get("error"))
        cut_off, filtered = ending in ("length", "model_length"), "content_filter" in ending
        message = (choice.get("message") or {}) if cut_off or filtered else choice["message"]
        text, removed = _THINKING.subn("", _text_of(message.get("content") or ""))
        spent = (response.get("usage") or {}).get("completion_tokens_details") or {}
        thoughts = removed or message.get("reasoning_content") or message.get("reasoning")
        return _Answer(
            text=storable(text).strip(),
            refused=bool(message.get("refusal")) or filtered,
            cut_off=cut_off,
            reasoned=bool(thoughts or spent.get("reasoning_tokens")),
        )
    except (LookupError, TypeError, AttributeError):
        raise Failed(Cause.MALFORMED) from None


def _text_of(content: Any) -> Any:
    """Mistral's content can be a list of parts, with the model's thinking among them."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type", "text") == "text")
    return content


def _read_failure(failed: Failed) -> _Answer:
    """Vendors report some unusable answers as errors. Raise every other failure."""
    if failed.cause is Cause.FLAGGED:
        return _Answer(refused=True)
    if failed.detail.startswith("Could not finish the message because max_tokens"):
        return _Answer(cut_off=True, reasoned=True)
    raise failed
