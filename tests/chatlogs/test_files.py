import gzip
import io
import json
import random
import sys
import zipfile
from pathlib import Path

import pytest

from voicedrift import limits
from voicedrift.chatlogs import open_log, read_text
from voicedrift.errors import InvalidInput, TooLarge

TABLE = 'id,text\n1,"Café’s open,\nfriend"\n2,Très bien\n'
NOISE = random.Random(1).randbytes(2000)
SAVED = {
    **{code: TABLE.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")},
    "crlf": TABLE.replace("\n", "\r\n"),
    "semicolons": 'sep=;\n ID ;Text\n1;"Café’s open,\nfriend"\n;\n2;Très bien\n',
    "title": f"Chat export\nDate,today\n\n{TABLE}\n\n",
    "gzip": gzip.compress(TABLE.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    result = read(SAVED[way])
    assert (result.texts, result.broken) == (["Café’s open,\nfriend", "Très bien"], [])
    assert result.log.progress == 1


def test_a_code_page_is_asked_for_and_never_guessed(read):
    with pytest.raises(InvalidInput, match=r"not UTF-8 \(see line 2\).*--encoding"):
        read(TABLE.encode("cp1252"))
    assert read(TABLE.encode("cp1252"), encoding="cp1252").texts[1] == "Très bien"


@pytest.mark.parametrize(
    ("start", "form", "end"),
    [
        ("", "{}\n", ""),
        ("n,text\n", "1,{}\n", ""),
        ("", '{{"text": "{}"}}\n', ""),
        ("[", '{{"text": "{}"}},', "]"),
    ],
)
def test_a_late_byte_of_another_encoding_is_reported(read, start, form, end):
    text = start + form.format("a" * 999) * 600 + form.format("Café") + end
    result = read(text.encode("cp1252"))
    assert len(result.replies) == 600
    assert ["--encoding" in broken.problem for broken in result.broken] == [True]


@pytest.mark.parametrize(
    ("content", "position"),
    [
        ('{"text": "a"}\n{"text": "x\n{"text": "b"}\n', "line 2"),
        ('{"text": "a"}\n{"id": 2}\n{"text": "b"}\n', "line 2"),
        ('{"text": "a"}\n' + "[" * 9999 + '\n{"text": "b"}\n', "line 2"),
        ('[{"text": "a"}, {"text": oops, "x": [1]}, {"text": "b"}]', "record 2"),
        ('{"data": [{"text": "a"}, {"text": "\\x"}, {"text": "b"}]}', "record 2"),
        ('[{"text": "a"}, {"text": "b"}, {"text": "cut o', "record 3"),
        ('[{"text": "a"},' + "[" * 65 + "]" * 65 + ',{"text": "b"}]', "record 2"),
        ('id,text\n1,a\n2,"never closed\n3,b\n', "row 3"),
        ("id,text\n1,a\n2,one, two\n3,b\n", "row 3"),
        ("a\n" + "x" * (limits.REPLY_CHARS + 1) + "\nb\n", "line 2"),
        (gzip.compress(b"a\nb\n")[:-4], "end of file"),
    ],
    ids=range(11),
)
def test_a_broken_record_costs_only_itself(read, content, position):
    result = read(content)
    assert result.texts == ["a", "b"]
    assert [broken.position for broken in result.broken] == [position]


def test_the_pieces_of_a_record_with_a_stray_quote_are_not_replies(read):
    result = read('[{"text": "a"}, {"text": "5" :}", "by": "ada"}, {"text": "b"}]')
    assert result.broken
    assert set(result.texts) <= {"a", "b"}


def test_a_fault_in_an_arrays_structure_ends_the_file_and_says_so(read):
    result = read('{"data": [{"text": "a"}, {"text" 1}, {"text": "b"}]}')
    assert result.texts == ["a"]
    assert ["nothing after it" in broken.problem for broken in result.broken] == [True]


def test_an_array_may_hold_what_loggers_and_people_write(read):
    items = '{"text": "a, NaN]\t", "n": NaN, "id": 18446744073709551616}, {"text": "b\\ud83d"},'
    result = read(f"```json\n// Replies\n[{items}]\n```\n")
    assert (result.texts, result.broken) == (["a, NaN]\t", "b\ufffd"], [])


def test_parquet_without_its_extra_names_the_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InvalidInput, match=r"voicedrift\[parquet\]"):
        read(b"PAR1")


def test_unquoted_tsv_keeps_its_quotes(read):
    assert read('id\ttext\n1\t"Ahoy," she said\n').texts == ['"Ahoy," she said']


def test_a_long_array_under_a_key_is_streamed(tmp_path):
    document = {"persona": "ada", "data": [{"text": "a" * 9999}] * 1000, "next": None}
    (tmp_path / "log").write_text(json.dumps(document))
    with open_log(tmp_path / "log") as log:
        assert log.progress < 0.5
        assert [reply.persona for reply in log] == ["ada"] * 1000


def test_a_folder_names_its_files_and_survives_a_bad_one(read, tmp_path):
    for name, text in {"a.csv": "x,y\n1,2\n", "b.txt": "Ahoy", "c.png": "", ".d.txt": "x"}.items():
        (tmp_path / name).write_text(text)
    result = read(tmp_path)
    assert [item.position for item in result.broken + result.replies] == ["a.csv", "b.txt, line 1"]
    assert result.log.skipped == {"other file": 2}


def test_an_export_archive_gives_only_its_conversations(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("users.json", '[{"text": "Sam"}]')
        archive.writestr("conversations.json", '[{"text": "Ahoy"}]')
    assert read(tmp_path / "export.zip").texts == ["Ahoy"]


def test_standard_input_may_be_gzipped(read, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"Ahoy\n"))))
    result = read(Path("-"))
    assert (result.texts, result.log.progress) == (["Ahoy"], None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG" + NOISE, "binary"),
        (b"\0\1" + NOISE, "binary"),
        (Path("no"), "No such file"),
    ],
    ids=range(4),
)
def test_a_file_that_is_no_log_is_refused(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content)


def test_size_limits_hold(read, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 10_000)
    result = read([{"text": "a"}, {"text": "x" * 2000}, {"text": "b"}])
    assert (result.texts, "limit" in result.broken[0].problem) == (["a", "b"], True)
    with pytest.raises(TooLarge, match="unpacks"):
        read(gzip.compress(b"Ahoy\n" * 9999))


def test_piped_text_in_a_code_page_is_refused_and_not_garbled(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Café".encode("cp1252"))))
    with pytest.raises(InvalidInput, match="standard input is not UTF-8"):
        read_text("-")


def test_prompt_files_are_decoded_like_logs(tmp_path):
    path = tmp_path / "prompt.txt"
    path.write_bytes("Café\r\nopen".encode("utf-16"))
    assert read_text(path) == "Café\nopen"
    path.write_bytes("Café".encode("cp1252"))
    with pytest.raises(InvalidInput, match="not UTF-8"):
        read_text(path)
