"""The LLM that answers scenarios and rewrites drifting replies."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from voicedrift.errors import BadSetting
from voicedrift.providers import openai_api
from voicedrift.providers.failures import Cause, Failed, Service, UnusableAnswer
from voicedrift.providers.retries import RateLimit, count_tokens, send
from voicedrift.settings import settings
from voicedrift.text import storable

LLM = Service(
    "The LLM", openai_api.KEY, openai_api.URL, "VOICEDRIFT_LLM_MODEL", "VOICEDRIFT_LLM_TIMEOUT"
)

# Reasoning counts against the token limit, so a model seen to reason gets this much more.
REASONING_TOKENS = 8_192
# A token limit up to this is not what makes a request too long.
_SAFE_LIMIT = 2_048
_TOKENS_PER_MESSAGE = 4
# Servers that do not parse reasoning leave it in the answer, some without its opening tag.
_THINKING = re.compile(r"\A(\s*<think>.*?(</think>|\Z)|((?!<think>).)*?\n</think>)", re.DOTALL)
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")


@dataclass
class _Habits:
    """What a model on a server has shown about itself in this process."""

    limit_field: str
    reasons: bool = False


@dataclass(frozen=True)
class _Answer:
    text: str = ""
    refused: bool = False
    cut_off: bool = False
    reasoned: bool = False


def llm_configured() -> bool:
    return settings().llm_model is not None


def check_llm() -> None:
    """Raise `BadSetting` unless the LLM can be called."""
    if not llm_configured():
        raise BadSetting(f"No LLM is configured; set {LLM.model}, and {LLM.key} or {LLM.url}.")
    openai_api.access()


def complete(
    messages: list[dict[str, str]], rate_limit: RateLimit, *, max_tokens: int = 1_024
) -> str:
    """The model's answer. `max_tokens` is room for the answer itself, reasoning aside."""
    check_llm()
    habits = _habits(settings().llm_model, openai_api.access()[1])
    messages = [{name: storable(value) for name, value in turn.items()} for turn in messages]
    try:
        answer = _ask(messages, rate_limit, max_tokens, habits)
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
def _habits(_model: str, url: str | None) -> _Habits:
    # Ollama ignores the newer field, and OpenAI's reasoning models reject the older.
    return _Habits("max_tokens" if url else "max_completion_tokens")


def _ask(
    messages: list[dict[str, str]],
    rate_limit: RateLimit,
    max_tokens: int,
    habits: _Habits,
    *,
    limited: bool = True,
) -> _Answer:
    """Ask, and ask differently if the response shows how. Each correction is made once."""
    field, has_room = habits.limit_field, habits.reasons
    limit = max_tokens + has_room * REASONING_TOKENS
    prompt = sum(count_tokens(turn.get("content", "")) + _TOKENS_PER_MESSAGE for turn in messages)
    # No temperature: reasoning models reject it.
    body = {
        "model": settings().llm_model,
        "messages": messages,
        **({field: limit} if limited else {}),
    }
    try:
        answer = send(lambda: _read(openai_api.chat(**body)), rate_limit, prompt + limit)
    except Failed as failed:
        if field == "max_tokens" and "Use 'max_completion_tokens'" in failed.detail:
            habits.limit_field = "max_completion_tokens"
            return _ask(messages, rate_limit, max_tokens, habits)
        if failed.cause is Cause.TOO_LONG and limited and limit > _SAFE_LIMIT:
            # The limit may be more than the model allows; then the model's own applies.
            return _ask(messages, rate_limit, max_tokens, habits, limited=False)
        answer = _read_failure(failed)
    if answer.cut_off and answer.reasoned and not has_room:
        habits.reasons = True
        return _ask(messages, rate_limit, max_tokens, habits)
    return answer


def _read(response: Any) -> _Answer:
    try:
        if response["choices"] == []:
            return _Answer()
        choice = response["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        text, thoughts = _THINKING.subn("", message.get("content") or "")
        spent = (response.get("usage") or {}).get("completion_tokens_details") or {}
        thoughts = thoughts or message.get("reasoning_content") or message.get("reasoning")
        return _Answer(
            text=storable(text).strip(),
            refused=bool(message.get("refusal")) or ending == "content_filter",
            cut_off=ending == "length",
            reasoned=bool(thoughts or spent.get("reasoning_tokens")),
        )
    except (LookupError, TypeError, AttributeError):
        raise Failed(Cause.MALFORMED) from None


def _read_failure(failed: Failed) -> _Answer:
    """OpenAI reports some unusable answers as errors. Raise every other failure."""
    if failed.code in _FILTER_CODES:
        return _Answer(refused=True)
    if failed.detail.startswith("Could not finish the message because max_tokens"):
        return _Answer(cut_off=True, reasoned=True)
    raise failed
