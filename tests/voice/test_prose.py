import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedrift import limits
from voicedrift.voice import voice_text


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
        ("Ahoy. <THINKING>never closed", "Ahoy."),
        ("The user wants a pirate.</think>\nAhoy there.", "Ahoy there."),
        ('One moment. <tool_call>{"name": "find"}</tool_call>', "One moment."),
        ('<function_calls>\n<invoke name="a"/>\n</function_calls>Found it.', "Found it."),
        ('[TOOL_CALLS] [{"name": "find"}]', ""),
        (' {"answer": "all the words in here"}\n', ""),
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
    ["`", "```a", "~", "\n ", "<think", "<think ", "</think", "[", "[a](", "www.", "http://"],
)
def test_the_longest_reply_of_unfinished_markup_is_handled(piece):
    # A pattern that backtracks would take minutes here.
    reply = "Hello there. <b> www. " + piece * (limits.REPLY_CHARS // len(piece))
    assert voice_text(reply).startswith("Hello there.")
