"""SillyTavern chats: a header line, then one message a line."""

from pathlib import PurePath
from typing import Any

from voicedrift.chatlogs.messages import ASSISTANT, USER, with_content
from voicedrift.chatlogs.reading import Reading, flag
from voicedrift.chatlogs.records import Replies
from voicedrift.chatlogs.rows import read_in_turn

NAME = "SillyTavern chat"


def matches(record: dict[str, Any]) -> bool:
    if "mes" in record:
        return "is_user" in record or "send_date" in record
    return "chat_metadata" in record or ("user_name" in record and "create_date" in record)


def read(record: dict[str, Any], position: str, reading: Reading) -> Replies:
    chat = reading.prefix.removesuffix(", ") or PurePath(reading.file).stem
    if "mes" not in record:
        reading.skipped["header"] += 1
        return
    shown = record["mes"].get("message") if isinstance(record["mes"], dict) else record["mes"]
    extra = record["extra"] if isinstance(record.get("extra"), dict) else {}
    role = USER if flag(record.get("is_user")) else ASSISTANT
    if flag(record.get("is_system")) or extra.get("type") == "narrator":
        role = "system message"
    if isinstance(swipes := record.get("swipes"), list):
        reading.skipped.update("other swipe" for _ in swipes[1:])
    fields = {
        "conversation_id": chat,
        "persona": record.get("name"),
        "timestamp": record.get("send_date"),
        "model": extra.get("model"),
        **reading.columns.fields(record),
        "text": shown,
    }
    yield from read_in_turn(with_content(role, {}, fields), position, reading)
