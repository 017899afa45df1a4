"""The usual names of each field, and the user's own."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from voicedrift.chatlogs.json_values import structured
from voicedrift.errors import InvalidInput

Fields = dict[str, Any]

#: Names that say "this is the reply".
REPLY_NAMES = """reply response answer completion output bot_reply bot_response bot_message
    bot_answer assistant_reply assistant_response assistant_message ai_response ai_reply ai_message
    agent_reply agent_response chatbot_response model_response model_output llm_response llm_output
    reply_text response_text answer_text output_text generated_text generation response_body"""
#: Names for the text of a message, whoever wrote it.
MESSAGE_NAMES = "content text message value body utterance message_text message_content msg parts"
#: Names for the assistant's side of an exchange.
ASSISTANT_NAMES = "assistant bot chatbot ai"
#: A true value under one of these means off voice.
DRIFT_NAMES = "off_voice is_off_voice drifted is_drift drift"

ROLE_NAMES = "role speaker sender author from sender_type author_role"

_MAPPABLE_NAMES = {
    "text": f"{REPLY_NAMES} {MESSAGE_NAMES} {ASSISTANT_NAMES}",
    "id": "custom_id id reply_id message_id response_id uuid request_id",
    "conversation_id": "conversation_id conv_id convo_id session_id thread_id chat_id dialogue_id "
    "dialog_id conversation session thread",
    "persona": "persona persona_name persona_id character character_name bot_name assistant_name "
    "agent_name",
    "prompt": "prompt user_message user_input user_prompt user_query user_text customer_message "
    "question query input instruction request",
    "timestamp": "timestamp created_at create_time created sent_at start_time datetime ts "
    "date time",
    "label": f"label voice_label in_voice is_in_voice on_voice {DRIFT_NAMES}",
    "turn": "turn turn_number turn_index",
    "model": "model model_name provided_model_name model_slug model_id",
    "role": ROLE_NAMES,
}
_STRUCTURE_NAMES = {
    "name": "name speaker_name sender_name author_name",
    "messages": "messages conversations conversation chat_history history turns dialogue dialog "
    "contents chat transcript",
    "request": "request request_body params body input",
    "metadata": "metadata meta",
}
MAPPABLE = tuple(_MAPPABLE_NAMES)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    name = unicodedata.normalize("NFKC", name[:200]).casefold()
    return re.sub(r"\((utc|\d+)\)|[\W_]", "", name)


def plain_names(names: str) -> list[str]:
    return [plain(name) for name in names.split()]


_PLAIN = {
    field: plain_names(names) for field, names in (_MAPPABLE_NAMES | _STRUCTURE_NAMES).items()
}
_DRIFT = set(plain_names(DRIFT_NAMES))


class Columns:
    """Finds the fields of a record. `chosen` maps a field to a column or dotted key."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        if unknown := [field for field in chosen if field not in MAPPABLE]:
            raise InvalidInput(
                f"--column {unknown[0]}=... names no field; use one of {', '.join(MAPPABLE)}."
            )
        self.chosen = dict(chosen)
        #: The chosen fields that some record had.
        self.found: set[str] = set()
        self._plan = lru_cache(maxsize=256)(self._make_plan)
        self._wide_plan = lru_cache(maxsize=1)(self._make_plan)  # A cache keeps the keys alive.

    def fields(self, record: Mapping[str, Any]) -> Fields:
        plan = self._plan if len(record) < 1_000 else self._wide_plan
        direct, dotted = plan(tuple(record))
        fields = {field: record[key] for field, key in direct}
        for field, path in dotted:
            if (value := _follow(record, path)) is not None:
                fields[field] = value
                self.found.add(field)
        return fields

    def known(self, names: Iterable[str]) -> set[str]:
        """The fields that a header with these names would give."""
        return {field for field, _ in self._match(tuple(names))} & {*MAPPABLE, "messages"}

    def _make_plan(
        self, keys: tuple[str, ...]
    ) -> tuple[list[tuple[str, str]], list[tuple[str, list[str]]]]:
        direct = self._match(keys)
        matched = {field for field, _ in direct}
        self.found |= matched & set(self.chosen)
        dotted = [
            (field, name.split("."))
            for field, name in self.chosen.items()
            if "." in name and field not in matched
        ]
        # "drifted: true" says the opposite of "label: true".
        return [
            ("drift" if f == "label" and plain(k) in _DRIFT else f, k) for f, k in direct
        ], dotted

    def _match(self, keys: tuple[str, ...]) -> list[tuple[str, str]]:
        by_plain = {plain(key): key for key in reversed(keys)}
        taken = {plain(name) for name in self.chosen.values()}
        direct = []
        for field, usual in _PLAIN.items():
            if field in self.chosen:
                name = self.chosen[field]
                key = name if name in keys else by_plain.get(plain(name) or name)
            else:
                key = next((by_plain[n] for n in usual if n in by_plain and n not in taken), None)
            if key is not None:
                direct.append((field, key))
        return direct


def _follow(value: Any, path: list[str]) -> Any:
    for step in path:
        value = structured(value)
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step):
            value = value[int(step)] if -len(value) <= int(step) < len(value) else None
        else:
            return None
    return value
