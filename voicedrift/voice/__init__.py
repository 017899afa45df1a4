"""The voice scorer: arithmetic on text, with no database, broker or network."""

from voicedrift.voice.building import MINIMUM_REPLIES, Sample
from voicedrift.voice.embedding import LOCAL_EMBEDDER, embed_locally
from voicedrift.voice.fingerprint import Fingerprint, Score, likeness, warm_up, warm_up_scoring
from voicedrift.voice.health import Health
from voicedrift.voice.packing import FORMAT_VERSION
from voicedrift.voice.prose import voice_text

__all__ = [
    "FORMAT_VERSION",
    "LOCAL_EMBEDDER",
    "MINIMUM_REPLIES",
    "Fingerprint",
    "Health",
    "Sample",
    "Score",
    "embed_locally",
    "likeness",
    "voice_text",
    "warm_up",
    "warm_up_scoring",
]
