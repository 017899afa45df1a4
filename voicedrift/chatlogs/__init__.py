"""Readers for chat logs, character cards and prompt files.

A log passes through three stages: `files` gives its text; `json_records`, `tables` or `plain_text`
parses that into records; and `shapes` hands each record to `products`, `conversations` or `rows`,
which find the replies in it.
"""

from voicedrift.chatlogs.cards import Card, read_card
from voicedrift.chatlogs.files import read_text
from voicedrift.chatlogs.log import FORMATS, Log, open_log
from voicedrift.chatlogs.messages import FAILED, NO_REPLY
from voicedrift.chatlogs.records import Broken, LoggedReply

__all__ = [
    "FAILED",
    "FORMATS",
    "NO_REPLY",
    "Broken",
    "Card",
    "Log",
    "LoggedReply",
    "open_log",
    "read_card",
    "read_text",
]
