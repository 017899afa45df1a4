from collections import Counter

from voicedrift.voice import voice_text
from voicedrift.voice.background import bank


def test_the_bank_has_many_voices_and_plain_assistants_in_four_languages():
    plain = Counter(reply.language for reply in bank() if reply.voice.startswith("assistant-"))
    assert min(plain[language] for language in ("en", "de", "es", "fr")) >= 50
    assert len({reply.voice for reply in bank()}) > 100


def test_every_reply_in_the_bank_has_prose():
    assert all(voice_text(reply.text).strip() for reply in bank())
