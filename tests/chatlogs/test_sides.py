"""No line is taken for the assistant's by a guess."""

import json

import pytest

from voicedrift.errors import InvalidInput

TURNS = ["Hi there", "Ahoy\n\n### Route\n\nNote: due north", "And back?", "Aye"]
REPLIES = TURNS[1::2]
LAYOUTS = [
    "{0}: {1}\n",
    "[2026-03-14 09:30:00] {0}: {1}\n",
    "2026-03-14T09:30:00Z INFO {0}: {1}\n",
    "3/14/26, 9:30\u202fAM - {0}: {1}\n",
    "[09:30] <{0}> {1}\n",
    "{0} (09:30): {1}\n",
    "{0} [2026-03-14 09:30]: {1}\n",
    "(9:30 am) {0}: {1}\n",
    "{0} — Today at 9:30 AM\n{1}\n\n",
    "**{0}:** {1}\n\n",
    "**{0}**: {1}\n\n---\n\n",
    "**{0}**\n\n{1}\n\n",
    "## {0}\n\n{1}\n\n",
    "#### 🤖 {0}:\n{1}\n\n***\n",
    "{0} said:\n{1}\n",
    ">> {0}:\n{1}\n\n",
    "[{0}]\n{1}\n",
    "{0}：{1}\n",
    "{0} : {1}\n",
    "\x1b[32m{0}:\x1b[0m {1}\n",
    "Mar 14 09:30:00 {0}: {1}\n",
    "[Sat, 14 Mar 2026 09:30:00 GMT] {0}: {1}\n",
    "[14 mars, 09:30] {0}: {1}\n",
    "=== {0} ===\n{1}\n",
    "\u200e[14.03.26, 09:30:00] {0}: {1}\n",
    "[00:00:01.000 --> 00:00:05.000] {0}: {1}\n",
    "2026年3月14日 09:30 {0}: {1}\n",
    "1773480600 {0}: {1}\n",
    "( 2s ) {0}: {1}\n",
    "INFO:root:{0}: {1}\n",
    "## Turn 1 - {0}\n{1}\n",
    "_**{0}**_\n{1}\n",
]


def transcript(layout, user, bot):
    return "".join(layout.format((user, bot)[n % 2], text) for n, text in enumerate(TURNS))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "names",
    ["User Assistant", "You Ada", "Pat Bot", "Benutzer Assistent", "用户 助手", "Prompt Response"],
)
def test_a_transcript_that_names_a_side_is_read(read, layout, names):
    replies = read("# Chat\n\n" + transcript(layout, *names.split())).replies
    assert [(reply.prompt, reply.text) for reply in replies] == [(*TURNS[:2],), (*TURNS[2:],)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_transcript_of_two_names_asks_for_the_assistant(read, layout):
    text = transcript(layout, "Pat Lee", "Ada")
    with pytest.raises(InvalidInput, match=r"'Pat Lee', 'Ada'.*--assistant"):
        read(text)
    assert read(text, assistants=["ada"]).texts == REPLIES


@pytest.mark.parametrize(
    "layout", ["{0}\n{1}\n\n", "{0}\t{1}\n", "{0} - {1}\n", "09:30:00,1 - app - INFO - {0}: {1}\n"]
)
def test_a_role_needs_no_colon(read, layout):
    assert read(transcript(layout, "USER", "BOT")).texts == REPLIES


@pytest.mark.parametrize(
    ("layout", "user", "bot"),
    [
        *((layout, "Pat", "Ada") for layout in ["{0}\n{1}\n", "{0}\t{1}\n", "({0}) {1}\n"]),
        ("{0}: {1}\n", "👤", "🤖"),
        ("{0}: {1}\n", "+44 7700 900123", "Ada the Old Ferry Pilot"),
    ],
)
def test_any_two_marks_that_take_turns_are_speakers(read, layout, user, bot):
    text = "Ferry desk\nDate: today\nTopic: routes\n" + transcript(layout, user, bot)
    with pytest.raises(InvalidInput, match="--assistant"):
        read(text)
    assert read(text, assistants=[bot]).texts == REPLIES


@pytest.mark.parametrize("title", ["", "Ferry desk\nDate: today\nTopic: routes\n"])
def test_long_replies_do_not_hide_two_speakers(read, title):
    reply = "Ahoy" + "\nand on we go" * 20
    with pytest.raises(InvalidInput, match="--assistant"):
        read(title + f"Pat: Hi\nAda: {reply}\n" * 2)


@pytest.mark.parametrize(
    "text",
    [
        "Model: gpt-4o\n\nUser: Hi\nBot: Ahoy\n",
        "---\nmodel: Claude 3.5 Sonnet\n---\n## User\nHi\n## Ada\nAhoy\n",
        "User: Hi\nModel: Ahoy\n\n=== Conversation 2 ===\nUser: Bye\n",
        "<user>Hi</user>\n<assistant>Ahoy</assistant>\n",
        "User\n----\nHi\n\nAssistant\n----\nAhoy\n",
        "## Assistant\nAhoy\n## User\nBye\n",
        "**User**\nHi\n**Ada**\nAhoy\n*(This is an unfinished message)*\n",
        "== Human Message ==\nHi\n== Ai Message ==\nTool Calls:\n  tide (1)\n Call ID: 1\n"
        "== Tool Message ==\nHigh\n== Ai Message ==\nAhoy\n",
    ],
)
def test_what_stands_around_the_turns_is_no_part_of_a_reply(read, text):
    assert read(text).texts == ["Ahoy"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Note: mind the gap", "Tip: hold on", "Ahoy"],
        ["[laughs] Ahoy", "[sighs] Aye", "[laughs] No", "[sighs] Yes"],
        ["Ahoy", "Listen: hold on", "Aye", "Model: the Mark II", "Look: a gull", *"abcdef"],
        ["*waves*", "*nods*", "*waves*", "*nods*"],
    ],
)
def test_replies_with_colons_and_brackets_are_no_transcript(read, lines):
    assert read("\n".join(lines)).texts == lines


def rows(column, user, bot):
    return [{column: (user, bot)[n % 2], "text": text} for n, text in enumerate(TURNS)]


@pytest.mark.parametrize(
    ("column", "user", "bot", "option"),
    [
        ("direction", "in", "out", "out"),
        ("Richtung", "ein", "aus", "AUS"),
        ("mine", False, True, "true"),
        ("sender", 0, 1, "1"),
        ("kind", "question", "answer", "answer"),
        ("source", "customer", "ada", "Ada"),
        ("speaker", "Pat", "Ada", "ada"),
        ("Author", "Pat", "Ada", "ada"),
        ("sender_id", "U7", "B2", "B2"),
        ("subtype", None, "bot_message", "bot_message"),
        ("visitor", "v7", None, ""),
    ],
)
def test_an_unknown_column_of_sides_is_refused_until_it_is_named(read, column, user, bot, option):
    with pytest.raises(InvalidInput, match=f"--column role={column} --assistant"):
        read(rows(column, user, bot))
    named = read(rows(column, user, bot), columns={"role": column}, assistants=[option])
    assert named.texts == REPLIES
    assert read(rows(column, user, bot), columns={"role": ""}).texts == TURNS


@pytest.mark.parametrize("wrap", [list, lambda records: [{"messages": records}]])
@pytest.mark.parametrize(
    ("column", "user", "bot"),
    [
        ("type", "user", "bot"),
        ("isUser", True, False),
        ("author", {"isBot": False}, {"isBot": True}),
        ("meta", {"role": "user"}, {"role": "assistant"}),
        ("rolle", "Kunde", "Assistent"),
    ],
)
def test_a_column_of_known_sides_may_have_any_name(read, wrap, column, user, bot):
    odd = {column: "handoff", "text": "To the desk"}
    assert read(wrap([*rows(column, user, bot), odd])).texts == REPLIES


def test_a_chat_of_two_names_is_refused_until_one_is_chosen(read):
    chat = {"messages": rows("speaker", "Pat", "Ada")}
    with pytest.raises(InvalidInput, match=r"'Pat', 'Ada'.*--assistant"):
        read([chat])
    assert read([chat], assistants=["Ada"]).texts == REPLIES
    late = read([{"messages": rows("role", "user", "bot")}] * 1000 + [chat])
    assert (len(late.texts), ["--assistant" in each.problem for each in late.broken]) == (
        2000,
        [True],
    )


@pytest.mark.parametrize("options", [{"by_name": True}, {"columns": {"persona": "speaker"}}])
def test_speakers_keep_their_names_for_a_caller_that_chooses_among_them(read, options):
    result = read(rows("speaker", "Bo", "Ada"), **options)
    assert [reply.persona for reply in result.replies] == ["Bo", "Ada"] * 2


def test_other_columns_of_a_log_of_replies_are_no_sides(read):
    records = [
        {"text": f"Ahoy {n}", "user": f"u{n // 3}", "lang": "ende"[n // 6 * 2 :][:2], "ms": n}
        for n in range(12)
    ]
    assert len(read(records).texts) == 12
    exchanges = [{"response": "Ahoy", "is_customer": n % 2 == 0} for n in range(4)]
    assert len(read(exchanges).texts) == 4


def test_a_row_with_no_speaker_or_a_human_agent_is_not_the_bot(read):
    assert read("speaker,text\nUser,Hi\nAda,Ahoy\n,Pat left\n").texts == ["Ahoy"]
    assert read("role,text\nuser,Hi\nbot,Ahoy\nagent,Sam here\n").texts == ["Ahoy"]


@pytest.mark.parametrize("field", ["text", "messages"])
def test_a_list_of_messages_under_any_key_is_never_joined(read, field):
    records = [{"talk": {"log": rows("role", "user", "assistant")}}] * 2
    with pytest.raises(InvalidInput, match=r"--column messages=talk\.log"):
        read(records)
    assert read(records, columns={field: "talk.log"}).texts == REPLIES * 2


@pytest.mark.parametrize(
    "cell",
    ["Human: Hi\n\nAssistant: Ahoy", json.dumps(rows("who", "pat", "ada")), TURNS, [TURNS[:2]]],
)
def test_a_cell_that_holds_both_sides_is_no_reply(read, cell):
    result = read([{"text": cell}])
    assert (result.texts, len(result.broken)) == ([], 1)


@pytest.mark.parametrize("user", ["Visitor 12", "उपयोगकर्ता"])
def test_a_users_name_may_have_digits_or_marks(read, user):
    assert read(transcript("{0}: {1}\n", user, "Bot")).texts == REPLIES


def test_a_third_speaker_is_not_joined_to_a_reply(read):
    group = read("User: Hi\nAda: Ahoy\nBo: Yo\nUser: Bye\nAda: Aye\nBo: Later\n").replies
    assert [reply.persona for reply in group] == ["Ada", "Bo", "Ada", "Bo"]
    assert read("User: Hi\nBot: Ahoy\nSam: Sam here\nUser: Ta\nSam: Bye\n").texts == ["Ahoy"]


@pytest.mark.parametrize(
    "text",
    [
        "> User: Hi\nAhoy\n",
        "user,Hi, all\nbot,Ahoy\n",
        "<|user|>\nHi\n<|assistant|>\nAhoy\n",
        "[INST] Hi [/INST] Ahoy\n",
        ">>> Hi\nAhoy\n",
        "- role: user\n  content: Hi\n- role: assistant\n  content: Ahoy\n",
        "1;Pat;Hi, all\n2;Ada;Ahoy!\n3;Pat;Bye\n4;Ada;Aye\n",
    ],
)
def test_two_sides_in_an_unknown_layout_are_refused(read, text):
    with pytest.raises(InvalidInput, match="both sides"):
        read(text)


def test_a_text_may_start_with_its_own_side(read):
    assert read("text\nUser: Hi\nBot: Ahoy\n").texts == ["Ahoy"]
    assert read('["User: Hi", "Bot: Ahoy"]').texts == ["Ahoy"]


def test_a_side_that_speaks_several_times_a_turn_is_still_a_side(read):
    records = [{"chat_id": chat, "x": x, "text": "Ahoy"} for chat in "cd" for x in "abbbbabbbb"]
    with pytest.raises(InvalidInput, match="--column role=x"):
        read(records)


@pytest.mark.parametrize(
    ("column", "user", "bot", "asked"),
    [
        ("automated", "N", "Y", "Hello to you all"),
        ("bot_id", "", "b1", "Hello to you all"),
        ("model", "", "m-1", "When?"),
        ("status", "received", "sent", "Hello to you all"),
        ("source", "web", "engine", "When?"),
    ],
)
def test_sides_need_not_take_turns(read, column, user, bot, asked):
    records = [{column: user, "text": asked}] * 2 + [{column: bot, "text": "At high tide"}] * 3
    with pytest.raises(InvalidInput, match=f"--column role={column}"):
        read(records)
    assert read(records, columns={"role": column}, assistants=[bot]).texts == ["At high tide"] * 3


@pytest.mark.parametrize("layout", ["{0}: {1}\n", "**{0}**\n{1}\n"])
def test_one_exchange_between_names_under_a_title_is_refused(read, layout):
    reply = "Due north.\n" + "Then hold her steady\n" * 20
    log = "Our chat\nSaved at sea\n" + layout.format("Pat", "Where?") + layout.format("Ada", reply)
    with pytest.raises(InvalidInput, match="--assistant"):
        read(log)
    assert read(log, assistants=["Ada"]).texts == [reply.strip()]


def test_a_second_side_after_the_first_rows_is_not_scored(read):
    result = read("direction,text\n" + "out,Ahoy\n" * 1001 + "in,Hi\n")
    assert set(result.texts) == {"Ahoy"}
    assert ["--column role=direction" in each.problem for each in result.broken] == [True]


def test_a_time_in_a_reply_starts_no_turn_and_an_event_is_no_part_of_a_reply(read):
    reply = "Ferries:\n9:30 - Dover: calm\n10:15 from the pier"
    assert read(f"[09:00] User: Hi\n[09:01] Bot: {reply}\n[09:02] Pat has left\n").texts == [reply]


def test_an_assistants_value_finds_its_column_or_asks_for_it(read):
    assert read("id,side,text\n1,0,Hi\n2,1,Ahoy\n", assistants=["1"]).texts == ["Ahoy"]
    with pytest.raises(InvalidInput, match="'stars' or 'side'"):
        read("stars,side,text\n1,0,Hi\n2,1,Ahoy\n", assistants=["1"])
