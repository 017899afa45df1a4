"""Small files that grow huge in memory."""

import json
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from voicedrift import limits
from voicedrift.chatlogs import json_records, open_log, read_card
from voicedrift.errors import InvalidInput, TooLarge

DENSE = json.dumps({"text": "x", "extra": [[]] * 600})
DEEP = '{"text": "x", "extra": ' + "[" * 70 + "]" * 70 + "}"
LONG = json.dumps({"text": "x", "image": 'a\\"]}' * 3000})
CONTAINERS = {
    "lines": '{"text": "a"}\nRECORD\n{"text": "b"}\n',
    "array": '[{"text": "a"}, RECORD, {"text": "b"}]',
    "under a key": '{"data": [{"text": "a"}, RECORD, {"text": "b"}]}',
}
linux = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap.")


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_VALUES", 500)
    monkeypatch.setattr(limits, "RECORD_BYTES", 10_000)
    monkeypatch.setattr(json_records, "_CHUNK_CHARS", 97)
    monkeypatch.setattr(json_records, "WHOLE_CHARS", 97)


def write_repeated(path, text, rows, **options):
    """A Parquet file that stores the text once, and does not say that it is a dictionary."""
    column = pa.DictionaryArray.from_arrays([0] * rows, [text])
    pq.write_table(pa.table({"text": column}), path, store_schema=False, **options)
    return path


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("record", "cause"),
    [(DENSE, "keys and values"), (LONG, "MiB"), (DEEP, "nested")],
    ids=["dense", "long", "deep"],
)
def test_a_record_past_a_limit_costs_only_itself(read, small_limits, container, record, cause):
    result = read(CONTAINERS[container].replace("RECORD", record))
    assert result.texts == ["a", "b"]
    assert [cause in broken.problem for broken in result.broken] == [True]


@pytest.mark.parametrize("container", CONTAINERS)
def test_punctuation_in_text_is_not_counted_as_values(read, small_limits, container):
    text = '[{":,' * 500
    result = read(CONTAINERS[container].replace("RECORD", json.dumps({"text": text})))
    assert (result.texts, result.broken) == (["a", text, "b"], [])


def test_an_object_of_countless_keys_is_one_record_too_large(read, small_limits):
    (broken,) = read(json.dumps(dict.fromkeys(range(300), 0))).broken
    assert "keys and values" in broken.problem


def test_a_row_of_countless_cells_is_broken(read, small_limits):
    result = read("id,text\n1,a\n" + "x," * 600 + "\n2,b\n", "log.csv")
    assert result.texts == ["a", "b"]
    assert "keys and values" in result.broken[0].problem


def test_a_dense_card_is_refused(tmp_path, small_limits):
    (tmp_path / "card").write_text(DENSE)
    with pytest.raises(InvalidInput, match="keys and values"):
        read_card(tmp_path / "card")


def test_a_card_whose_macros_grow_huge_is_refused(tmp_path):
    card = {"name": "A" * 200, "description": "x", "alternate_greetings": ["<bot>" * 999] * 9}
    (tmp_path / "card").write_text(json.dumps(card))
    with pytest.raises(TooLarge, match="greetings"):
        read_card(tmp_path / "card")


def test_parquet_is_refused_by_its_true_unpacked_size(read, tmp_path, small_limits, monkeypatch):
    monkeypatch.setattr(limits, "DECOMPRESSED_BYTES", 10**6)
    with pytest.raises(TooLarge, match="unpacks"):
        read(write_repeated(tmp_path / "log", "Ahoy " * 1000, 1000))


def test_parquet_rows_too_large_for_a_batch_are_read_singly(tmp_path):
    path = write_repeated(tmp_path / "log", "Ahoy " * 400_000, 256, compression="zstd")
    with open_log(path) as log:
        assert next(iter(log)).position == "row 1"
        assert log.progress < 0.05


@linux
def test_a_parquet_row_past_the_memory_cap_costs_only_its_group(read, tmp_path):
    words = pa.DictionaryArray.from_arrays([0] * 5000, ["a" * 100_000])
    extra = pa.ListArray.from_arrays([0, 0, 5000, 5000], words)
    table = pa.table({"text": ["a", "x", "b"], "extra": extra})
    pq.write_table(table, tmp_path / "log", store_schema=False, row_group_size=2)
    result = read(tmp_path / "log")
    assert result.texts == ["a", "b"]
    assert [(b.position, "memory" in b.problem) for b in result.broken] == [("rows 2 to 2", True)]
