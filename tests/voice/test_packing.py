import subprocess
import sys

import pytest

from tests.support import voices
from voicedrift.errors import InvalidInput
from voicedrift.voice import FORMAT_VERSION, Fingerprint, packing
from voicedrift.voice.features import extract
from voicedrift.voice.registers.weights import weights


def test_a_stored_fingerprint_is_the_same_fingerprint():
    replies = [*voices.EXAMPLES, "Odd \x00 bytes \ud800 here, sprout."]
    fp = Fingerprint.from_replies(replies, voices.OFF_VOICE, [None, *range(len(replies) - 1)])
    loaded = Fingerprint.from_bytes(fp.to_bytes())
    texts = voices.IN_VOICE + voices.OFF_VOICE
    assert loaded.score(texts) == fp.score(texts)
    assert loaded.samples == fp.samples
    assert loaded.health() == fp.health()
    assert loaded.examples_for(voices.DRAFT, 3) == fp.examples_for(voices.DRAFT, 3)
    assert len(fp.to_bytes()) < 260_000


def test_another_process_scores_the_same_without_the_bank(moss):
    program = (
        "import sys; from voicedrift.voice import Fingerprint, background;"
        "fp = Fingerprint.from_bytes(sys.stdin.buffer.read());"
        "print(fp.score(sys.argv[1:])[0].score, background.bank.cache_info().misses)"
    )
    command = [sys.executable, "-c", program, voices.DRAFT]
    printed = subprocess.run(command, input=moss.to_bytes(), capture_output=True, check=True).stdout
    assert printed.decode().split() == [str(moss.score([voices.DRAFT])[0].score), "0"]


def test_a_newer_format_is_refused(moss, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(packing, "FORMAT_VERSION", FORMAT_VERSION + 1)
        data = moss.to_bytes()
    with pytest.raises(InvalidInput, match="upgrade voicedrift"):
        Fingerprint.from_bytes(data)


@pytest.mark.parametrize("length", [0, 5, 1000])
def test_damaged_bytes_are_refused(moss, length):
    with pytest.raises(InvalidInput, match="not a fingerprint"):
        Fingerprint.from_bytes(moss.to_bytes()[:length])


@pytest.mark.parametrize("document", [{}, {"format": "one"}, {"health": 3}])
def test_a_container_without_a_fingerprint_is_refused(document):
    with pytest.raises(InvalidInput, match="not a fingerprint"):
        Fingerprint.from_bytes(packing.pack(document, {}))


def test_the_features_of_this_format_stay_as_stored_weights_expect():
    features = extract(["# Oh, WELL...\n- it's **2** o'clock — naïve 猫 🌱?"])
    found = (len(features.terms.slots), features.terms.slots.sum(), features.habits.sum().round(4))
    assert (FORMAT_VERSION, *found) == (2, 256, 21454473, 9.7223)


def test_the_register_weights_of_this_format_stay_as_stored_profiles_expect():
    assert (FORMAT_VERSION, weights("bank")[:4].tobytes().hex()) == (2, "739dbb71")
