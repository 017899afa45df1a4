import pytest

from voicedrift.runs import chunks


@pytest.fixture
def moss(add_persona, monkeypatch):
    """On SQLite unless the test asks for `db` first. Chunks hold five replies."""
    monkeypatch.setattr(chunks, "CHUNK_REPLIES", 5)
    add_persona()
