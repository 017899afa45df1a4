"""Charts and marked phrases."""

import html
import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voicedrift.voice.calibration import bin_scores
from voicedrift.web import charts
from voicedrift.web.filters import isolated, marked, percent

scores = st.floats(0, 1)
labels = st.text("<>&\"'%sא a")


@given(st.text(), st.lists(st.text()))
def test_marking_changes_no_text_and_adds_only_marks(text, phrases):
    reasons = [f"says “{phrase}”" for phrase in [*phrases, text[2:6]]]
    bare = re.sub("</?mark>", "", str(marked(text, reasons)))
    assert "<" not in bare and html.unescape(bare) == text


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("Here, not where", "here", "<mark>Here</mark>, not where"),
        ("I’m\nglad", "i'm glad", "<mark>I’m\nglad</mark>"),
        ("a & b", "amp", "a &amp; b"),
        ("**Log in**", "**", "<mark>**</mark>Log in<mark>**</mark>"),
        ("かしこまりました", "まりまし", "かしこ<mark>まりまし</mark>た"),
    ],
)
def test_a_quoted_phrase_is_found_as_it_was_written(text, phrase, expected):
    assert marked(text, [f"says “{phrase}”"]) == expected


@given(
    st.lists(st.builds(charts.Point, labels, st.none() | scores, labels, labels)), scores, labels
)
def test_series_draw_every_value_inside_the_chart(points, threshold, title):
    line = ElementTree.fromstring(charts.score_series(points, threshold, title=title))
    bars = ElementTree.fromstring(charts.rate_series(points, title=title))
    drawn = [point for point in points if point.value is not None]
    assert line.get("aria-label") == bars.get("aria-label") == title
    for shapes, y in [(line.findall("circle"), "cy"), (bars.findall("rect"), "y")]:
        for point, shape in zip(drawn, shapes, strict=True):
            assert 0 <= float(shape.get(y).rstrip("%")) <= 100
            assert shape.findtext("title").startswith(point.label)
    assert len(line.findall("circle[@class='dot over']")) == sum(p.value > threshold for p in drawn)


@given(st.text('“”", <אa'))
def test_isolating_changes_no_text(reason):
    bare = re.sub("</?bdi>", "", str(isolated(reason)))
    assert "<" not in bare and html.unescape(bare) == reason


def test_a_score_on_the_threshold_is_drawn_under_it():
    counts = bin_scores([0, 0.3, 0.31, 1], 20)
    chart = ElementTree.fromstring(charts.histogram(counts, 0.3, title="Scores"))
    assert [bar.get("class") for bar in chart.iter("rect")] == ["bar"] * 2 + ["bar over"] * 2


def test_a_share_is_never_rounded_to_none_or_all():
    shown = [percent(share) for share in (None, 0, 0.0001, 0.05, 0.9999, 1)]
    assert shown == ["–", "0%", "<0.1%", "5.0%", "99.9%", "100%"]
