"""Readers for chat logs, character cards and prompt files."""

from voicedrift.chatlogs.cards import Card, read_card
from voicedrift.chatlogs.log import FORMATS, Log, open_log, read_text
from voicedrift.chatlogs.records import Broken, LoggedReply

__all__ = ["FORMATS", "Broken", "Card", "Log", "LoggedReply", "open_log", "read_card", "read_text"]
