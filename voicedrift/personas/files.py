"""A persona as one TOML file. All its text is there to be read; only numbers are packed."""

import base64
import hashlib
import tomllib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import orjson
import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from voicedrift import limits
from voicedrift.chatlogs.files import decode, read_start
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.schemas import (
    Contract,
    ContractChange,
    Id,
    Phrases,
    Prompt,
    Release,
    Scoring,
    Sources,
    Text,
    parse,
)
from voicedrift.settings import Action, Threshold
from voicedrift.voice import Fingerprint, Sample
from voicedrift.voice.packing import pack, unpacked

#: Raise this whenever an older release would misread the file, or refuse one of its keys.
FORMAT = 1

_HEAD = "# A voicedrift persona. Load it with `voicedrift persona import`.\n"
_ABOVE_SOURCES = (
    "\n# What `persona rebuild` starts from, with the prompt. No score depends on it.\n"
)
_ABOVE_FINGERPRINT = "\n# Fitted by voicedrift. Below this line, edit nothing but `settles`.\n"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Reply(_Table):
    text: Text
    #: Replies to one conversation or prompt share a number. Its id or text stays behind.
    group: int | None = None


_Replies = list[
    Annotated[_Reply, BeforeValidator(lambda one: {"text": one} if isinstance(one, str) else one)]
]


class _Lesson(_Table):
    text: str
    label: bool | None = None
    group: str | None = None
    origin: str | None = None


class _Rules(_Table):
    forbid: Phrases = []
    allow: Phrases = []
    no_emoji: bool = False
    max_words: int | None = Field(None, ge=0, le=limits.REPLY_CHARS)


class _Contract(_Table):
    """Whole, so that no workspace's defaults can change a verdict."""

    threshold: Threshold
    action: Action
    scoring: Scoring
    release: Release


class FileSources(_Table):
    examples: _Replies = Field([], max_length=limits.EXAMPLES)
    contrast: list[Text] = Field([], max_length=limits.EXAMPLES)
    sample_prompts: list[Prompt] = Field([], max_length=limits.EXAMPLES)

    @classmethod
    def of(cls, sources: Sources) -> Self:
        return cls(
            examples=_numbered([(one.text, one.group) for one in sources.examples or []]),
            contrast=sources.contrast or [],
            sample_prompts=sources.sample_prompts or [],
        )


class FileFingerprint(_Table):
    settles: bool
    #: The model that answered its scenarios, if one did.
    llm: Id | None = None
    embedder: str
    checksum: str
    replies: _Replies
    contrast: list[str]
    lessons: list[_Lesson] = []
    weights: str

    @classmethod
    def of(cls, fingerprint: Fingerprint, settles: bool = False, llm: str | None = None) -> Self:
        with unpacked(fingerprint.to_bytes()) as (document, arrays):
            weights = pack(document | {"sources": [], "lessons": []}, arrays)
        written = cls(
            settles=settles,
            llm=llm,
            embedder=fingerprint.embedder,
            checksum="",
            replies=_numbered([(one.text, one.group) for one in fingerprint.sources if one.label]),
            contrast=[one.text for one in fingerprint.sources if not one.label],
            lessons=[_Lesson(**one._asdict()) for one in fingerprint.lessons],
            weights=base64.b64encode(weights).decode(),
        )
        return written.model_copy(update={"checksum": written.digest()})

    def digest(self) -> str:
        covered = self.model_dump(exclude={"settles", "llm", "checksum"}, exclude_defaults=True)
        return hashlib.sha256(orjson.dumps(covered)).hexdigest()

    def load(self) -> Fingerprint:
        sources = [Sample(one.text, True, _name_of(one.group)) for one in self.replies]
        sources += [Sample(text, False) for text in self.contrast]
        lessons = [Sample(**dict(one)) for one in self.lessons]
        samples = {"sources": [*map(tuple, sources)], "lessons": [*map(tuple, lessons)]}
        with unpacked(base64.b64decode(self.weights)) as (document, arrays):
            whole = pack(document | samples, arrays)
        return Fingerprint.from_bytes(whole)


class PersonaFile(_Table):
    format: int = FORMAT
    name: Id
    prompt: Prompt | None = None
    contract: _Contract
    rules: _Rules = _Rules()
    sources: FileSources = FileSources()
    # Last, so that a file that was cut short fails its checksum.
    fingerprint: FileFingerprint

    @classmethod
    def of(
        cls, name: str, contract: Contract, sources: Sources, fingerprint: FileFingerprint
    ) -> Self:
        terms = contract.model_dump(mode="json", include=set(Contract.model_fields))
        rules = _Rules(**terms.pop("rules"))
        return cls(
            name=name,
            prompt=sources.prompt,
            contract=_Contract(**terms),
            rules=rules,
            sources=FileSources.of(sources),
            fingerprint=fingerprint,
        )

    def contract_change(self) -> ContractChange:
        """What turns a contract with no rules into this one."""
        return ContractChange(**self.contract.model_dump(), **self.rules.model_dump())

    def build_sources(self) -> Sources:
        examples = [
            {"text": one.text, "group": _name_of(one.group)} for one in self.sources.examples
        ]
        lists = dict(self.sources) | {"examples": examples}
        return Sources(prompt=self.prompt, **{key: each for key, each in lists.items() if each})


def to_bytes(persona: PersonaFile) -> bytes:
    """The same persona always gives the same bytes, with a line for each reply."""
    tables = persona.model_dump(exclude_none=True)
    sources, fingerprint = tables["sources"], tables["fingerprint"]
    for table, key in ((sources, "examples"), (fingerprint, "replies")):
        table[key] = [one if "group" in one else one["text"] for one in table[key]]
    parts = (
        _HEAD,
        tomli_w.dumps({"format": persona.format, "name": persona.name}),
        "" if persona.prompt is None else _verbatim(persona.prompt),
        "\n",
        tomli_w.dumps({"contract": tables["contract"], "rules": tables["rules"]}),
        _ABOVE_SOURCES,
        tomli_w.dumps({"sources": sources}),
        _ABOVE_FINGERPRINT,
        tomli_w.dumps({"fingerprint": fingerprint}),
    )
    return _within_limit("".join(parts).encode(), f"The file of {persona.name!r}")


def _verbatim(prompt: str) -> str:
    """With no escapes wherever TOML allows that, so that it can be edited as it is."""
    literal = f"prompt = '''\n{prompt}'''\n"
    with suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(literal) == {"prompt": prompt}:
            return literal
    return tomli_w.dumps({"prompt": prompt})


def read(path: str | Path) -> PersonaFile:
    text = decode(_within_limit(read_start(path, limits.PERSONA_FILE_BYTES + 1), path), path)
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{path} is damaged, or no persona file: {str(error)[:200]}.") from None
    version = tables.get("format")
    if type(version) is not int or version < 1:
        raise InvalidInput(
            f"{path} is no persona file: it has no format version, such as `format = 1`. "
            "Make one with `voicedrift persona export`."
        )
    if version > FORMAT:
        raise InvalidInput(
            f"{path} has format {version}, but this release reads up to {FORMAT}; "
            "upgrade voicedrift."
        )
    try:
        persona = parse(PersonaFile, tables)
    except InvalidInput as error:
        raise type(error)(f"{path} is damaged or wrongly edited: {error}") from None
    if persona.fingerprint.digest() != persona.fingerprint.checksum:
        raise InvalidInput(
            f"The fingerprint in {path} was damaged or edited, and fails its checksum; restore it. "
            "To change the voice, edit the prompt or the sources, import, and rebuild."
        )
    return persona


def _within_limit(data: bytes, name: str | Path) -> bytes:
    if len(data) > limits.PERSONA_FILE_BYTES:
        raise TooLarge(f"{name} is over the limit of {limits.PERSONA_FILE_BYTES:,} bytes.")
    return data


def _numbered(replies: Sequence[tuple[str, str | None]]) -> list[_Reply]:
    """From texts and their groups. A group of one is the same as none."""
    sizes = Counter(group for _, group in replies if group is not None)
    shared = (group for group, size in sizes.items() if size > 1)
    numbers: dict[str | None, int] = {group: number for number, group in enumerate(shared, 1)}
    return [_Reply(text=text, group=numbers.get(group)) for text, group in replies]


def _name_of(group: int | None) -> str | None:
    return None if group is None else f"group {group}"
