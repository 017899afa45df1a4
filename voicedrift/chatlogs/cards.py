"""Character cards, V1 to V3, as JSON, or inside a PNG or a CHARX archive."""

import base64
import re
import struct
import zipfile
import zlib
from json import JSONDecodeError
from pathlib import Path
from typing import Any, NamedTuple

from voicedrift import limits
from voicedrift.chatlogs.files import DAMAGE, decode, read_start, unreadable
from voicedrift.chatlogs.json_records import parse
from voicedrift.errors import InvalidInput, TooLarge
from voicedrift.text import storable

_PNG = b"\x89PNG\r\n\x1a\n"
# The names that cards had before V1 settled them.
_OLD_KEYS = {
    "name": "char_name",
    "description": "char_persona",
    "scenario": "world_scenario",
    "first_mes": "char_greeting",
    "mes_example": "example_dialogue",
}
_NAMELESS = "the character"
_SECTIONS = {
    "system_prompt": "",
    "description": "",
    "personality": "Personality: ",
    "scenario": "Scenario: ",
    "mes_example": "Example dialogue:\n",
    "post_history_instructions": "",
}
_CHAR = re.compile(r"\{\{char\}\}|<(?:bot|char)>", re.IGNORECASE)
_USER = re.compile(r"\{\{user\}\}|<user>", re.IGNORECASE)
_CHOICE = re.compile(r"\{\{(?:random|pick)\s*::?([^{}]*)\}\}", re.IGNORECASE)
_OTHER_MACRO = re.compile(r"\{\{[^{}]*\}\}|<start>", re.IGNORECASE)


class Card(NamedTuple):
    #: Empty if the card has none.
    name: str
    #: A system prompt assembled from the card.
    prompt: str
    #: The character's own lines.
    speech: list[str]


def read_card(path: str | Path) -> Card:
    card = _load(path)
    fields = {key: _text(card.get(key)) for key in (*_SECTIONS, "name", "nickname", "first_mes")}
    fields |= {key: _text(card.get(old)) for key, old in _OLD_KEYS.items() if not fields[key]}
    fields["name"] = fields["name"] or fields["nickname"]
    if not any(fields[key] for key in (*_SECTIONS, "first_mes")):
        raise InvalidInput(f"{path} is not a character card: it has no description or greeting.")
    if max(len(fields["name"]), len(fields["nickname"])) > limits.ID_CHARS:
        raise TooLarge(f"The name in {path} is past the limit of {limits.ID_CHARS} characters.")
    char = fields["nickname"] or fields["name"] or _NAMELESS
    greetings = card.get("alternate_greetings")
    lines = [fields["first_mes"], *map(_text, greetings if isinstance(greetings, list) else ())]
    if max(map(len, [*lines, *fields.values()])) > limits.PROMPT_CHARS:
        raise _too_long(path)
    lines += _example_lines(fields["mes_example"], {char, fields["name"] or char})
    sections = [
        title + filled for key, title in _SECTIONS.items() if (filled := _fill(fields[key], char))
    ]
    prompt = "\n\n".join([f"You are {char}. Stay in character.", *sections])
    if len(prompt) > limits.PROMPT_CHARS:
        raise _too_long(path)
    return Card(fields["name"], prompt, _speech(lines, char, path))


def _speech(lines: list[str], char: str, path: str | Path) -> list[str]:
    speech, size = [], 0
    for line in lines[: limits.FINGERPRINT_REPLIES]:
        speech.append(_fill(line, char))
        size += len(speech[-1])
        if size > limits.HISTORY_CHARS:
            raise TooLarge(
                f"The greetings in {path} are past the limit of "
                f"{limits.HISTORY_CHARS:,} characters in all; remove some."
            )
    return list(dict.fromkeys(filter(None, speech)))


def _too_long(path: str | Path) -> TooLarge:
    return TooLarge(
        f"The text of {path} is past the limit of {limits.PROMPT_CHARS:,} characters; shorten it."
    )


def _load(path: str | Path) -> dict[str, Any]:
    data = _charx(path) or read_start(path, limits.CARD_BYTES + 1)
    if len(data) > limits.CARD_BYTES:
        raise TooLarge(f"{path} is past the limit of {limits.CARD_BYTES // 2**20} MiB for a card.")
    text = decode(_embedded(data, path) if data.startswith(_PNG) else data, path)
    if not text.strip():
        raise InvalidInput(f"{path} is not a character card: it is empty.")
    try:
        card = parse(text)
    except ValueError as error:
        cause = error.__cause__
        where = f" at line {cause.lineno}" if isinstance(cause, JSONDecodeError) else ""
        raise InvalidInput(f"{path} is not a character card: {error}{where}.") from error
    if not isinstance(card, dict):
        raise InvalidInput(f"{path} is not a character card: it is not a JSON object.")
    return card["data"] if isinstance(card.get("data"), dict) else card


def _charx(path: str | Path) -> bytes | None:
    """The card in a zip archive, which may follow a JPEG. Its images are not read."""
    if not Path(path).is_file() or not zipfile.is_zipfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive, archive.open("card.json") as card:
            return card.read(limits.CARD_BYTES + 1)
    except KeyError:
        raise InvalidInput(f"{path} is not a character card: it holds no card.json.") from None
    except (*DAMAGE, RuntimeError, ValueError) as error:
        raise unreadable(path, error) from error


def _embedded(png: bytes, path: str | Path) -> bytes:
    """The card in a PNG's text chunks. V3 comes first: `chara` may be a reduced copy of it."""
    chunks, at = {}, len(_PNG)
    while at + 8 <= len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        if kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, body = png[at + 8 : at + 8 + size].partition(b"\0")
            chunks[keyword.lower()] = (kind, body)
        at += size + 12
    if not (chunk := chunks.get(b"ccv3") or chunks.get(b"chara")):
        raise InvalidInput(
            f"{path} is an image with no character card in it; "
            "download the original, as chat apps and image editors strip the card."
        )
    kind, body = chunk
    try:
        if kind != b"tEXt":
            packed = kind == b"zTXt" or body.startswith(b"\1")
            body = body[1:] if kind == b"zTXt" else body[2:].split(b"\0", 2)[-1]
            body = zlib.decompressobj().decompress(body, limits.CARD_BYTES + 1) if packed else body
        if len(body) <= limits.CARD_BYTES:
            return base64.b64decode(body + b"==")
    except (ValueError, zlib.error) as error:
        raise InvalidInput(f"The character card in {path} is damaged; export it again.") from error
    raise TooLarge(
        f"The card in {path} unpacks past the limit of {limits.CARD_BYTES // 2**20} MiB."
    )


def _text(value: Any) -> str:
    return storable(value).replace("\r\n", "\n").strip() if isinstance(value, str) else ""


def _example_lines(examples: str, names: set[str]) -> list[str]:
    """What the character says in the example dialogue. A turn runs to the next speaker."""
    own = "|".join([_CHAR.pattern, *map(re.escape, names)])
    marks = (
        rf"^[ \t]*(?:({own}):|(?:{_USER.pattern}|\{{\{{\w+\}}\}}|user|you):)|<start>|END_OF_DIALOG"
    )
    pieces = re.split(marks, examples, flags=re.IGNORECASE | re.MULTILINE)
    return [said for speaker, said in zip(pieces[1::2], pieces[2::2], strict=True) if speaker]


def _fill(text: str, char: str) -> str:
    """Fill the macros. A random choice takes its first option; comments and the rest go."""
    text = _USER.sub("User", _CHAR.sub(lambda _: char, text))
    text = _CHOICE.sub(lambda found: re.split("::|,", found[1])[0].strip(), text)
    return _OTHER_MACRO.sub("", text).strip()
