import pytest

from tests.support import voices
from voicedrift.voice import Fingerprint


@pytest.fixture(scope="session")
def moss():
    return Fingerprint.from_replies(voices.EXAMPLES)
