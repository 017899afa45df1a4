"""The HTML report."""

import pytest

from tests.runs.steps import BAD, GOOD, rescore
from tests.support.browser import chromium
from voicedrift.chatlogs import Broken
from voicedrift.runs import chunks
from voicedrift.runs.findings import findings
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
        (lambda talk, turn: talk % 2, ["The model new stands out: 100% of"]),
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
    small, large = (len(render(rescore(talks(n, lambda _, turn: turn > 2)))) for n in (40, 400))
    assert large < small * 1.1
