import pytest

from voicedrift.errors import InvalidInput


@pytest.mark.parametrize(
    "table",
    [
        "chat_id,role,text\n1,user,Hi\n2,user,Yo\n1,assistant,Ahoy\n",
        "chat_id,who,text\n1,Customer,Hi\n1,Bot,Ahoy\n",
        "chat_id,is_bot,text\n1,0,Hi\n1,1,Ahoy\n",
        "chat_id,speaker,text\n1,User,Hi\n1,Ada,Ahoy\n",
        "chat_id,role,question,answer\n1,customer,Hi,Ahoy\n",
        "chat_id,user,bot\n1,Hi,Ahoy\n",
    ],
)
def test_usual_columns_need_no_option(read, table):
    (reply,) = read(table).replies
    assert (reply.text, reply.prompt, reply.conversation_id, reply.turn) == ("Ahoy", "Hi", "1", 1)


@pytest.mark.parametrize("header", ["response,answer", "left,right", "text,text"])
def test_an_ambiguous_file_lists_its_columns_and_the_option(read, header):
    with pytest.raises(InvalidInput, match=rf"'{header.split(',')[0]}'.*--column text=NAME"):
        read(f"{header}\nAhoy,Aye\n")


def test_columns_map_dotted_keys(read):
    columns = {"text": "out.said.0", "persona": "meta.bot"}
    (reply,) = read([{"out": {"said": ["Ahoy"]}, "meta": {"bot": "ada"}}], columns=columns).replies
    assert (reply.text, reply.persona) == ("Ahoy", "ada")


@pytest.mark.parametrize("field", ["text", "persona"])
def test_a_mapped_column_must_exist(read, field):
    with pytest.raises(InvalidInput, match="no column 'nope'"):
        read([{"text": "Ahoy"}], columns={field: "nope"})


def test_labels_are_understood_in_their_usual_spellings(read):
    labels = ["in_voice", "In voice", "ok", True, 1, "off-voice", "drift", "FALSE", 0, ""]
    result = read([{"text": "Ahoy", "label": label} for label in labels], labelled=True)
    assert [reply.label for reply in result.replies] == [True] * 5 + [False] * 4 + [None]
    assert read([{"text": "Ahoy", "drifted": True}]).replies[0].label is False


@pytest.mark.parametrize("label", ["positive", -1])
def test_other_labels_stop_only_a_calibration(read, label):
    records = [{"text": "Ahoy", "label": label}]
    assert read(records).replies[0].label is None
    with pytest.raises(InvalidInput, match="--column label=NAME"):
        read(records, labelled=True)


@pytest.mark.parametrize(
    "date",
    [
        *("2025-01-31T15:00:00+05:30", "2025/01/31 09:30", "31.01.2025 09:30", "1/31/25 9:30 AM"),
        *("January 31, 2025 9:30am", "Fri Jan 31 2025 10:30:00 GMT+0100 (Central European Time)"),
        *("2025-1-31 @09h 30m 00s 12ms", 1738315800, "1738315800000", 45688.3958333),
    ],
)
def test_dates_become_utc(read, date):
    (reply,) = read([{"text": "Ahoy", "timestamp": date}]).replies
    assert reply.timestamp == "2025-01-31T09:30:00+00:00"


@pytest.mark.parametrize("date", ["03/04/2025", "soon", "March 2025", "2025-01-31 09:30 CST", 12])
def test_a_doubtful_date_is_left_out_and_named(read, date):
    result = read([{"text": "Ahoy", "timestamp": date}])
    assert result.replies[0].timestamp is None
    assert f"line 1: '{date}'" in result.log.notes[0].replace("record", "line")


def test_date_order_comes_from_other_rows_or_the_option(read):
    assert read("text,date\na,03/04/2025\nb,25/04/2025\n").replies[0].timestamp[5:10] == "04-03"
    assert read("text,date\na,03/04/2025\n", date_order="mdy").replies[0].timestamp[5:10] == "03-04"


def test_turns_are_not_counted_backwards(read):
    result = read("chat_id,date,text\n1,2025-01-02,Second\n1,2025-01-01,First\n")
    assert [reply.turn for reply in result.replies] == [None, None]
    assert "out of order" in result.log.notes[0]


@pytest.mark.parametrize(("column", "base"), [("turn", 0), ("timestamp", 1_700_000_000)])
def test_a_shuffled_log_gives_no_reply_another_ones_prompt(read, column, base):
    rows = [
        {"chat_id": 1, "role": role, "text": f"Line {n}", column: base + n}
        for n in (2, 0, 3, 1)
        for role in ("assistant", "user")
    ]
    assert [reply.prompt for reply in read(rows).replies] == [None] * 4


def test_one_late_reply_costs_only_its_own_turn(read):
    rows = [{"chat_id": 1, "text": "Ahoy", "ts": 1.7e9 + n} for n in (1, 2, 3, 4, 5, 7, 6, 8)]
    assert [reply.turn for reply in read(rows).replies] == [1, 2, 3, 4, 5, 6, None, 8]


SAID = {"role": "assistant", "content": "Ahoy"}


@pytest.mark.parametrize("turns", [[7, 9], [0, 1], [9, 7]])
@pytest.mark.parametrize(
    "shape",
    [
        lambda turn: {"text": "Ahoy", "turn": turn},
        lambda turn: SAID | {"turn": str(turn)},
        lambda turn: {"messages": [{"role": "user", "content": turn}, SAID | {"turn": turn}]},
        lambda turn: {"messages": [{"role": "user", "content": turn}, SAID], "turn": turn},
        lambda turn: {"response": {"choices": [{"message": SAID}]}, "turn": turn},
    ],
)
def test_turns_keep_the_numbers_that_the_log_gave(read, shape, turns):
    result = read([shape(turn) | {"chat_id": "c"} for turn in turns])
    assert [reply.turn for reply in result.replies] == turns
