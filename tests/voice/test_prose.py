import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedrift import limits
from voicedrift.voice import voice_text
from voicedrift.voice.markup import parts
from voicedrift.voice.prose import as_read, blocks, without_thoughts
from voicedrift.voice.typography import tidy

REASONED = Path(__file__).with_name("reasoning.jsonl").read_text().splitlines()
ANSWER = "Aye, sprout. Leave them be a while, and we'll have a look come Sunday."
PLAIN = "Certainly! I would be happy to help you with that."


@pytest.mark.parametrize(
    ("reply", "voice"),
    [
        ("Try this:\n```python\nprint(1)\n```\nThen rest.", "Try this:\n\nThen rest."),
        ("Try:\r\n```\r\nx\r\n```\r\nDone.", "Try:\r\n\r\nDone."),
        ("Here:\n````md\n```\ninner\n```text\n````\nDone.", "Here:\n\nDone."),
        ("Here:\n````md\n```sh\nls\n```\nstill code\n````\nDone.", "Here:\n\nDone."),
        ("Here:\n~~~\ncode\n~~~\nDone.", "Here:\n\nDone."),
        ("Cut off:\n```js\nlet x = ", "Cut off:"),
        ("Run ```ls -l``` now.", "Run  now."),
        ("<think>Be a pirate.</think>Ahoy there.", "Ahoy there."),
        ("<THINKING>Never closed.", ""),
        ('Wait. <tool_call>{"name": "fi', "Wait."),
        ("Here: ```python\nx = 1\n``` \nDone.", "Here:  \nDone."),
        ("Cut off:\n```\ndef f():\n    return", "Cut off:"),
        ("```\nls -l\n```", ""),
        ('{"name": "find", "arguments": {"text": "Where is my order?"}}', ""),
        ('{"status": "ok", "items": [1, 2]}', ""),
        ("The user wants a pirate.</think>\nAhoy there.", "Ahoy there."),
        ('One moment. <tool_call>{"name": "find"}</tool_call>', "One moment."),
        ('<function_calls>\n<invoke name="a"/>\n</function_calls>Found it.', "Found it."),
        ('[TOOL_CALLS] [{"name": "find"}]', ""),
        (' {"answer": "all the words in here"}\n', "all the words in here"),
        ("<think>hm</think>[1, 2]", ""),
        ("See https://example.com/a?b=1, then www.example.org.", "See, then."),
        ("Read [the guide](https://example.com/guide) first.", "Read the guide first."),
        ("请看https://example.com/a然后告诉我", "请看然后告诉我"),
        ("a\x00b\ud800", "a\ufffdb\ufffd"),
    ],
)
def test_what_is_not_voice_is_left_out(reply, voice):
    assert voice_text(reply) == voice


@pytest.mark.parametrize(
    "prose",
    [
        " Well, 2 < 3.\n",
        "[sighs] Fine.",
        "{shrugs}",
        "~~~ la la! ~~~\nOff we go.",
        "Awww. Use `ls`.",
    ],
)
def test_prose_that_only_looks_like_markup_is_unchanged(prose):
    assert voice_text(prose) == prose


@given(st.text(st.characters(categories=["L", "N", "Zs"], include_characters=".,!?'\n")))
def test_ordinary_prose_is_unchanged(prose):
    assert voice_text(prose) == prose


@pytest.mark.parametrize(
    "piece",
    [
        *("`", "```a", "~", "\n ", "<think", "<think ", "</think", "[", "[a](", "www.", "http://"),
        *("\n```\n", " <think>A", "[think]", "<details><summary>think", ":::think", "<tool_use>"),
    ],
)
def test_the_longest_reply_of_unfinished_markup_is_handled(piece):
    # A pattern that backtracks would take minutes here.
    reply = "Hello there. <b> www. " + piece * (limits.REPLY_CHARS // len(piece))
    assert voice_text(reply).startswith("Hello there.")


@pytest.mark.parametrize(
    "reply",
    [json.loads(line)["text"] for line in REASONED]
    + [
        form.replace("THOUGHT", "I should be a gardener.") + ANSWER
        for form in (
            "<scratchpad>THOUGHT</scratchpad>",
            "<think> hm, THOUGHT </think> ",
            "<mm:think>THOUGHT</mm:think>",
            "<thinking>THOUGHT<reflection>No.</reflection>THOUGHT</thinking>",
            "<|inner_prefix|>THOUGHT<|inner_suffix|>",
            "[thinking]THOUGHT[/thinking]",
            "<details><summary>Thinking</summary>THOUGHT</details>",
            "Thinking...\nTHOUGHT\n...done thinking.\n",
            "Here is my thought process: THOUGHT Here is my response: ",
            "THOUGHT\n```py\nx\n```\nTHOUGHT\n```\n</think>",
        )
    ],
)
def test_reasoning_is_left_out_in_every_form(reply):
    assert voice_text(reply) == without_thoughts(reply) == ANSWER


@pytest.mark.parametrize(
    "form",
    [
        "Aye.\n```\nPLAIN",
        "```python\nx = 1\nPLAIN",
        "``` PLAIN",
        "Aye. ``` PLAIN",
        "Type ``` first. PLAIN Then ``` again.",
        "Aye.\n~~~\nPLAIN",
        "```text\nPLAIN\n```",
        "Aye. <think> PLAIN",
        "<think> is a tag. PLAIN",
        "Open with `<think>`. PLAIN Close with `</think>`.",
        "The <think> tag opens. PLAIN The </think> tag closes.",
        "PLAIN\n```xml\n<a></think>\n```",
        "A <tool_call> is sent, or [TOOL_CALLS] is. PLAIN",
        "[thinking] PLAIN",
        "analysis done. PLAIN",
        '{"reply": "PLAIN"}',
        '[{"mood": "calm", "lines": {"first": "PLAIN"}}]',
        '<think>Hm.</think>```json\n{"reply": "PLAIN"}\n```',
        '{"reply": "<think>Hm.</think>PLAIN"}',
    ],
)
def test_what_the_user_reads_cannot_hide(form):
    reply = form.replace("PLAIN", PLAIN)
    assert PLAIN in voice_text(reply)
    assert PLAIN in as_read(reply)


def test_json_is_read_without_its_escapes_and_its_reasoning():
    reply = json.dumps({"reasoning": "Be brief.", "mood": "calm", "reply": "Olé 🌱"})
    assert (voice_text(reply), as_read(reply)) == ("Olé 🌱", "calm\nOlé 🌱")


def test_a_rewrite_of_json_may_change_only_what_it_says():
    kept = blocks(json.dumps({"reply": PLAIN, "mood": "calm"}))
    assert kept == blocks(json.dumps({"reply": ANSWER, "mood": "calm"}, indent=2))
    assert kept != blocks(json.dumps({"reply": ANSWER, "mood": "cross"}))
    assert kept != blocks(ANSWER)


_PIECES = ["<think>", "</think>", "```", "\n", " ", "a.", "{", "}", '"', ":", "[", "]", "<|end|>"]


@given(st.lists(st.sampled_from(_PIECES)).map("".join))
def test_parts_make_up_the_whole_reply(reply):
    assert "".join(part.text for part in parts(reply)) == reply


@pytest.mark.parametrize("marks", ["\u0f73", "\u0301\u0323", "\u0301\u200b\u0323"])
def test_a_pile_of_marks_is_cut_before_it_is_sorted(marks):
    tidied = tidy(f"a{marks * 30_000} be\u0301")
    assert len(tidied) < 70
    assert tidied.endswith(unicodedata.normalize("NFC", " be\u0301"))
