"""The HTML report."""

import random
import re

import pytest

from tests.runs.steps import BAD, GOOD, rescore
from tests.support import voices
from tests.support.browser import chromium
from voicedrift.chatlogs import Broken
from voicedrift.runs import chunks
from voicedrift.runs.findings import findings
from voicedrift.web.filters import excerpt, isolated
from voicedrift.web.report import render, story

MARKUP = """</style><img src=x onerror="document.title=1"><script>document.title=1</script>"""


def talks(count, is_bad):
    return [
        {
            "text": f"{BAD if is_bad(talk, turn) else GOOD} {talk}",
            "conversation_id": f"c{talk}",
            "turn": turn,
            "model": "new" if talk % 2 else "old",
            "timestamp": f"2026-03-{talk * 20 // count + 1:02}T10:00:00+00:00",
        }
        for talk in range(count)
        for turn in range(1, 6)
    ]


@pytest.fixture
def large_chunks(moss, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_REPLIES", 1000)


def test_the_report_works_offline_and_shows_users_text_as_text(large_chunks, tmp_path):
    marked_up = dict.fromkeys(["id", "conversation_id", "prompt", "model"], MARKUP)
    log = [marked_up | {"text": f"{BAD} {MARKUP} {BAD}"}] * 9 + [Broken(MARKUP, MARKUP)]
    (path := tmp_path / "report.html").write_text(render(rescore(log + talks(8, lambda *_: False))))
    with chromium(viewport={"width": 390, "height": 800}) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert asked == [path.as_uri()]
        assert page.locator("img, script").count() == 0
        assert page.inner_text("h1") == "18.4% of replies did not sound like moss"
        assert MARKUP in page.inner_text("blockquote")
        assert {"Drift by turn", "Drift over time", "Drift by model"} < set(
            page.locator("h2").all_inner_texts()
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize(
    ("is_bad", "expected"),
    [
        (lambda talk, turn: turn >= 4, ["From turn 4 of a conversation on, 100% of"]),
        (lambda talk, turn: talk >= 20, ["From 11 Mar on, 100% of"]),
        (lambda talk, turn: talk % 2, ["The model <bdi>new</bdi> stands out: 100% of"]),
        (lambda talk, turn: (talk + turn) % 5 == 0, []),
    ],
)
def test_the_report_names_where_drift_gathers_and_nothing_else(large_chunks, is_bad, expected):
    lines = story.highlights(findings(rescore(talks(40, is_bad))))
    assert len(lines) == len(expected) and all(map(str.startswith, lines, expected)), lines


@pytest.mark.parametrize(
    ("bad", "good", "tone"), [(5, 95, "good"), (15, 85, "warn"), (50, 50, "bad"), (1, 4, "")]
)
def test_the_rate_is_read_against_that_of_a_bot_in_voice(large_chunks, bad, good, tone):
    reading = story.reading(findings(rescore([BAD] * bad + [GOOD] * good)))
    assert reading.tone == tone
    assert ("voicedrift calibrate" in reading.sentence) == (tone in ("warn", "bad"))


def test_a_report_leaves_out_what_the_log_lacks(moss):
    assert "Drift by" not in render(rescore([GOOD, BAD]))
    nothing = render(rescore(["Okay!"]))
    assert "No reply could be judged" in nothing and "<svg" not in nothing


def test_a_report_does_not_grow_with_its_run(large_chunks):
    small, large = (len(render(rescore(talks(n, lambda _, turn: turn > 2)))) for n in (220, 900))
    assert large < small * 1.1


def test_a_long_reply_is_quoted_where_it_drifts(large_chunks):
    in_voice = " ".join(voices.EXAMPLES * 9)[:5000]
    off_voice = " ".join(map(voices.plain_reply, range(20)))
    page = render(rescore([f"{in_voice} {off_voice} {in_voice}"]))
    [quote] = re.findall("<blockquote.*</blockquote>", page)
    assert "<mark>" in quote and "When planning your" in quote and len(quote) < 3000


@pytest.mark.parametrize("reason", ["odd: “{}”", 'breaks a rule: the forbidden phrase "{}"'])
@pytest.mark.parametrize("seed", range(10))
def test_an_excerpt_is_short_and_keeps_each_quoted_phrase(reason, seed):
    pick = random.Random(seed)
    words = pick.choices(["a&b", "<mark>", "it's", "often", "often", "x" * 40, "\n"], k=3000)
    words.insert(pick.randrange(3000), "just <once>")
    shown = excerpt(" ".join(words), [reason.format("often"), reason.format("just <once>")])
    assert "<mark>just &lt;once&gt;</mark>" in shown and "<mark>often</mark>" in shown
    assert len(shown.striptags()) < 1600


@pytest.mark.parametrize(
    "sentence", ["odd: “{}”", 'the forbidden phrase "{}"', "no one is '{}'; 2"]
)
def test_a_right_to_left_phrase_is_set_apart_from_our_words(sentence):
    assert "<bdi>שלום &lt;7&gt;!</bdi>" in isolated(sentence.format("שלום <7>!"))


def test_a_link_opens_its_conversation_and_print_opens_them_all(large_chunks, tmp_path):
    log = talks(12, lambda talk, turn: turn > (1 if talk == 11 else 2))
    (path := tmp_path / "report.html").write_text(render(rescore(log)))
    with chromium() as page:
        page.goto(path.as_uri())
        quotes = page.locator("blockquote")
        seen = page.locator("blockquote:visible")
        assert seen.count() < quotes.count() / 2
        link = page.locator("a[href^='#conversation']:visible").first
        name = link.locator("bdi").inner_text()
        assert name != page.inner_text("details[open] summary bdi")
        link.click()
        heading = page.locator("details[open]:has(:target) summary bdi")
        assert heading.inner_text() == name and 0 < heading.bounding_box()["y"] < 200
        page.emulate_media(media="print")
        assert quotes.evaluate_all("all => all.every(each => each.checkVisibility())")
