import base64
import io
import json
import struct
import zipfile
import zlib

import pytest

from voicedrift import limits
from voicedrift.chatlogs import read_card
from voicedrift.errors import InvalidInput, TooLarge

CARD = {
    "name": "Ada",
    "description": "{{Char}} ferries <USER>.{{// private}}",
    "creator_notes": "private",
    "first_mes": "{{random:Ahoy,Hi}}, {{user}}!",
    "alternate_greetings": ["Mind the gap."],
    "mes_example": "<START>\n{{user}}: Far?\n{{char}}: Two miles.\nHold on.\n<START>\nAda: Aye.",
}
V3 = json.dumps({"spec": "chara_card_v3", "name": "Old", "data": CARD}).encode()


def png(*chunks):
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )


def charx(name):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr(name, V3)
    return out.getvalue()


FILES = {
    "charx": charx("card.json"),
    "charx after a JPEG": b"\xff\xd8\xff\xd9" + charx("card.json"),
    "v1": json.dumps(CARD).encode("utf-16"),
    "v3": V3,
    "png": png((b"tEXt", b"ccv3\0" + base64.b64encode(V3)), (b"tEXt", b"chara\0e30=")),
    "packed png": png((b"zTXt", b"chara\0\0" + zlib.compress(base64.b64encode(V3)))),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_card_gives_its_prompt_and_own_lines(tmp_path, kind):
    (tmp_path / "card").write_bytes(FILES[kind])
    card = read_card(tmp_path / "card")
    assert card.name == "Ada"
    assert "Ada ferries User." in card.prompt
    assert "private" not in card.prompt
    assert card.speech == ["Ahoy, User!", "Mind the gap.", "Two miles.\nHold on.", "Aye."]


@pytest.mark.parametrize(
    "content", [charx("other.json"), png(), png((b"tEXt", b"chara\0e")), b"[]", b"{}", b"Ahoy"]
)
def test_what_is_no_card_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidInput, match="character card"):
        read_card(tmp_path / "file")


@pytest.mark.parametrize(("text", "cause"), [("\n", "empty"), ('\n{\n"name": A}', "line 3")])
def test_a_card_that_is_not_json_says_where(tmp_path, text, cause):
    (tmp_path / "card").write_text(text)
    with pytest.raises(InvalidInput, match=cause):
        read_card(tmp_path / "card")


@pytest.mark.parametrize("content", [V3, png((b"zTXt", b"chara\0\0" + zlib.compress(b"A" * 999)))])
def test_a_card_past_the_limit_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.setattr(limits, "CARD_BYTES", 100)
    (tmp_path / "card").write_bytes(content)
    with pytest.raises(TooLarge):
        read_card(tmp_path / "card")


def test_a_card_needs_no_name(tmp_path):
    (tmp_path / "card").write_text(json.dumps(CARD | {"name": "", "mes_example": "{{char}}: Aye."}))
    card = read_card(tmp_path / "card")
    assert card.speech == ["Ahoy, User!", "Mind the gap.", "Aye."]
    assert "the character ferries User." in card.prompt
