import json
from types import SimpleNamespace

import pytest

from voicedrift.chatlogs import Broken, LoggedReply, open_log


@pytest.fixture
def read(tmp_path):
    """Read bytes, text, a list of JSON Lines records, or a path."""

    def read(content, name="log", **options):
        path = tmp_path / name
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            path = content
        with open_log(path, **options) as log:
            items = list(log)
        replies = [item for item in items if isinstance(item, LoggedReply)]
        broken = [item for item in items if isinstance(item, Broken)]
        texts = [reply.text for reply in replies]
        return SimpleNamespace(log=log, replies=replies, broken=broken, texts=texts)

    return read
