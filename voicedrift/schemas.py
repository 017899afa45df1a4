"""The shapes that cross a boundary: what callers send, and the verdict they get back."""

import json
import re
import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from voicedrift import limits
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.settings import Action, Threshold
from voicedrift.text import storable

Outcome = Literal["shipped", "warned", "recovered", "blocked"]
Scoring = Literal["voice", "cosine"]
Release = Literal["reply", "sentence"]
Audience = Literal["support", "general", "creative"]
AUDIENCES: dict[Audience, float] = {"support": 0.20, "general": 0.30, "creative": 0.45}

# Recovery needs only the end of a conversation, so no more than this is queued or stored.
_KEPT_MESSAGES = 8
KEPT_MESSAGE_CHARS = 4_000
_ESCAPES = re.compile(rb"\\(?:u0000|.)")


def _clean(value: object) -> object:
    return storable(value) if isinstance(value, str) else value


def _clean_id(value: object) -> object:
    is_key = isinstance(value, int | uuid.UUID) and not isinstance(value, bool)
    return str(value) if is_key else _clean(value)


def _phrase(phrase: str) -> str:
    if not any(character.isprintable() for character in "".join(phrase.split())):
        raise ValueError("a phrase cannot be blank")
    return " ".join(phrase.split())


def _in_utc(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if not datetime(1970, 1, 1, tzinfo=UTC) <= moment < datetime(3000, 1, 1, tzinfo=UTC):
        raise ValueError("it must lie between the years 1970 and 2999")
    return moment.astimezone(UTC)


Text = Annotated[str, Field(max_length=limits.REPLY_CHARS), BeforeValidator(_clean)]
Prompt = Annotated[str, Field(max_length=limits.PROMPT_CHARS), BeforeValidator(_clean)]
Id = Annotated[str, Field(min_length=1, max_length=limits.ID_CHARS), BeforeValidator(_clean_id)]
Phrase = Annotated[
    str, Field(max_length=limits.PHRASE_CHARS), BeforeValidator(_clean), AfterValidator(_phrase)
]
Phrases = Annotated[list[Phrase], Field(fail_fast=True)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]


def new_id() -> str:
    return uuid.uuid4().hex


class Message(BaseModel):
    """One turn of the history, in OpenAI's or Anthropic's form. Only its text is kept."""

    role: Id
    content: str = ""

    @field_validator("content", mode="before", json_schema_input_type=str | list[Any] | None)
    @classmethod
    def _text_only(cls, content: object) -> object:
        if isinstance(content, list):
            parts = (part.get("text") if isinstance(part, dict) else part for part in content)
            content = "\n".join(part for part in parts if isinstance(part, str))
        return _clean("" if content is None else content)


def kept_history(messages: list[Message]) -> list[Message]:
    spoken = [m for m in messages if m.role in ("user", "assistant") and m.content]
    return [
        Message(role=message.role, content=message.content[-KEPT_MESSAGE_CHARS:])
        for message in spoken[-_KEPT_MESSAGES:]
    ]


class ReplyBody(BaseModel):
    """A reply as its sender describes it."""

    model_config = ConfigDict(extra="forbid")

    text: Text
    id: Id | None = Field(None, description="Unique among all replies. A repeat gets one verdict.")
    conversation_id: Id | None = None
    turn: int | None = Field(None, ge=0, lt=2**31, description="Its place in the conversation.")
    timestamp: Moment | None = Field(None, description="When it was said. Default: now.")
    messages: list[Message] = Field([], max_length=limits.HISTORY_MESSAGES, fail_fast=True)
    metadata: dict[str, Any] = {}

    @field_validator("messages", "metadata", mode="before")
    @classmethod
    def _null_is_empty(cls, value: object, info: Any) -> object:
        return cls.model_fields[info.field_name].default.copy() if value is None else value

    @field_validator("messages")
    @classmethod
    def _recent(cls, messages: list[Message]) -> list[Message]:
        if sum(len(message.content) for message in messages) > limits.HISTORY_CHARS:
            raise TooLarge(f"it is over the limit of {limits.HISTORY_CHARS:,} characters")
        return kept_history(messages)

    @field_validator("metadata")
    @classmethod
    def _small_json(cls, metadata: dict[str, Any]) -> dict[str, Any]:
        if not metadata:
            return metadata
        if _deeper_than(limits.JSON_DEPTH, metadata):
            raise TooLarge(f"it is nested deeper than the limit of {limits.JSON_DEPTH} levels")
        try:
            encoded = storable(json.dumps(metadata, ensure_ascii=False, allow_nan=False)).encode()
        except TypeError as error:
            raise ValueError(str(error)) from None
        if len(encoded) > limits.METADATA_BYTES:
            raise TooLarge(f"it is over the limit of {limits.METADATA_BYTES:,} bytes")
        # JSON spells NUL as an escape, which `storable` does not see.
        return dict(json.loads(_ESCAPES.sub(lambda m: m[0].replace(b"0000", b"fffd"), encoded)))


def _deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, dict | list | tuple):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(levels - 1, child) for child in children)


class Submission(ReplyBody):
    """A reply on its way to a verdict."""

    persona: Id
    id: Id = Field(default_factory=new_id)
    timestamp: Moment = Field(default_factory=lambda: datetime.now(UTC))
    #: The id of the API key that sent it.
    sender: Id | None = None
    #: True for the start of a reply that is still streaming. It gets a `Preview`, and no record.
    unfinished: bool = False
    #: Of a streamed reply: how many characters its user has seen, which no recovery may change.
    released: int = 0
    #: Where its stream was stopped. The verdict is on the text up to there.
    drifted_at: int | None = None

    @classmethod
    def of(cls, persona: str, **fields: object) -> "Submission":
        """Validate a caller's arguments. `None` means the default."""
        given = {name: value for name, value in fields.items() if value is not None}
        return parse(cls, {"persona": persona, "text": None, **given})


class Verdict(BaseModel):
    """The same JSON from every interface."""

    id: str
    persona: str
    fingerprint_version: int
    score: float = Field(description="From 0 to 1, for the text that ships.")
    distance: float = Field(description="1 - cosine(reply, fingerprint), unclipped.")
    threshold: float
    judged: bool = Field(description="False when there was too little text to judge.")
    alert: bool = Field(description="`score > threshold`, or a rule is broken.")
    outcome: Outcome
    text: str | None = Field(description="What to send. Null when blocked.")
    reasons: list[str] = Field(description="Why the draft drifted.")
    conversation_id: str | None = None
    metadata: dict[str, Any] = {}
    original_score: float | None = Field(None, description="The draft's score, after a recovery.")
    recovery: str | None = Field(None, description="How the recovery went, if one was tried.")


class Policy(BaseModel):
    """The part of a contract that says how a reply streams."""

    action: Action
    release: Release


class Preview(Policy):
    """The answer about an unfinished reply. `unsure` means: ask again with more of it."""

    voice: Literal["clear", "unsure", "drifted"]


class Rules(BaseModel):
    """A reply that breaks one scores 1 and alerts."""

    model_config = ConfigDict(frozen=True)

    forbid: tuple[str, ...] = Field((), max_length=limits.RULE_PHRASES)
    allow: tuple[str, ...] = Field((), max_length=limits.RULE_PHRASES)
    no_emoji: bool = False
    max_words: int | None = None

    def in_words(self) -> list[str]:
        """What the persona never does."""
        return [
            *(f'never says "{phrase}"' for phrase in self.forbid),
            *(["uses no emoji"] if self.no_emoji else []),
            *([f"says at most {self.max_words:,} words"] if self.max_words else []),
        ]


class Contract(BaseModel):
    """What is in force for a persona."""

    model_config = ConfigDict(frozen=True)

    threshold: float
    action: Action
    scoring: Scoring
    #: How much of a streamed reply waits for a verdict, unless the action is `warn`.
    release: Release = "reply"
    rules: Rules = Rules()


class ContractChange(BaseModel):
    """What to change in a contract. Whatever is left out stays."""

    model_config = ConfigDict(extra="forbid")

    threshold: Threshold | None = None
    audience: Audience | None = None
    action: Action | None = None
    scoring: Scoring | None = None
    release: Release | None = None
    inherit: bool = Field(False, description="First go back to the workspace defaults.")
    forbid: Phrases = Field([], description="Phrases to forbid too: whole words, any case.")
    allow: Phrases = Field([], description="More required wording, which is not scored.")
    drop: Phrases = Field([], description="Phrases to take off either list.")
    no_emoji: bool | None = None
    max_words: int | None = Field(None, ge=0, le=limits.REPLY_CHARS, description="0 lifts it.")


class Example(BaseModel):
    """An approved reply. Replies in one `group` (a conversation or prompt) count as related."""

    text: Text
    group: Prompt | None = None


class Sources(BaseModel):
    """What a fingerprint is built from. In a rebuild, whatever is left out stays."""

    model_config = ConfigDict(extra="forbid")

    prompt: Prompt | None = None
    examples: list[Example] | None = Field(None, max_length=limits.EXAMPLES)
    contrast: list[Text] | None = Field(None, max_length=limits.EXAMPLES)
    sample_prompts: list[Prompt] | None = Field(None, max_length=limits.EXAMPLES)


Shape = TypeVar("Shape", bound=BaseModel)


def parse(shape: type[Shape], data: object) -> Shape:
    """Validate, and say what is wrong in one sentence that does not repeat the input."""
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        raise invalid(error.errors()[0]) from None


def invalid(problem: Any) -> InvalidInput:
    """Our error for one of pydantic's."""
    where = storable(".".join(map(str, problem["loc"])))[:100] or "input"
    what = problem["msg"].removeprefix("Value error, ")
    too_large = problem["type"].endswith("too_long") or isinstance(
        problem.get("ctx", {}).get("error"), TooLarge
    )
    kind = TooLarge if too_large else InvalidInput
    return kind(f"`{where}` is not valid: {what[0].lower()}{what[1:]}.")
