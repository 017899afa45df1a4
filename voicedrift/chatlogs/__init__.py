"""Readers for chat logs, character cards and prompt files.

A log passes through three stages: `sources` gives bytes, `containers` parses them into records,
and `shapes` finds the replies in each record.
"""

from voicedrift.chatlogs.cards import Card, read_card
from voicedrift.chatlogs.containers import FORMATS
from voicedrift.chatlogs.decoding import read_text
from voicedrift.chatlogs.log import Log, open_log
from voicedrift.chatlogs.records import Broken, LoggedReply

__all__ = ["FORMATS", "Broken", "Card", "Log", "LoggedReply", "open_log", "read_card", "read_text"]
