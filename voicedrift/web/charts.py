"""Charts as SVG, for the dashboard and the report. `look.css` gives them their colours.

Positions are percentages, so a chart fills any width while its text keeps its size.
"""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from voicedrift.web.filters import percent

#: With more points than this, only those over the threshold or on their own get a dot.
_DOTTED_POINTS = 40
_AXIS_LABELS = 4
_LABEL_CHARS = 14
_RATE_TOPS = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)


class Point(NamedTuple):
    label: str
    #: None leaves a gap.
    value: float | None
    #: Shown with the value on hover.
    note: str = ""
    #: Where a click on its column leads.
    link: str = ""


def histogram(counts: Sequence[int], threshold: float | None, *, title: str) -> Markup:
    """`counts` of scores in equal parts of 0 to 1, with those over the threshold set apart."""
    most = max(counts, default=0)
    unit = 2 * 10 ** max(len(str(most)) - 2, 0)
    top = max(-(-most // unit), 1) * unit
    width = 1 / max(len(counts), 1)
    limit = 1 if threshold is None else threshold
    parts = _grid(["0", f"{top // 2:,}", f"{top:,}"])
    for place, count in enumerate(counts):
        low, high = place * width, (place + 1) * width
        hint = f"{low:.2f} to {high:.2f}: {count:,}"
        start, end = low + width * 0.06, high - width * 0.06
        for left, right, kind in ((start, min(end, limit), ""), (max(start, limit), end, "over")):
            if count and left < right:
                parts.append(_bar(left, right, count / top, kind, hint))
    parts += [_label(tick / 5, f"{tick / 5:.1f}") for tick in range(6)]
    if threshold is not None:
        at, anchor = _share(threshold), "end" if threshold > 0.6 else "start"
        parts.append(_tag("line", "threshold", x1=at, x2=at, y1=-18, y2="100%"))
        place_of_name = {"x": at, "y": -8, "dx": -6 if anchor == "end" else 6}
        name = f"threshold {threshold:.2f}"
        parts.append(_tag("text", "threshold-name", name, text_anchor=anchor, **place_of_name))
    return _chart(title, parts)


def rate_series(points: Sequence[Point], *, title: str, up_to: float = 0) -> Markup:
    """A bar for each point's share, from 0 to 1. The axis reaches at least `up_to`."""
    top = _top([*points, Point("", up_to)], _RATE_TOPS)
    parts = _grid(["0", f"{top / 2:.0%}", f"{top:.0%}"])
    width = 1 / max(len(points), 1)
    half = min(width * 0.38, 0.04)
    for place, point in enumerate(points):
        if point.value is not None:
            middle, hint = (place + 0.5) * width, _hint(point, percent(point.value))
            kind = "over" if point.value else ""
            parts.append(_bar(middle - half, middle + half, point.value / top, kind, hint))
    return _chart(title, parts + _labels(points) + _links(points))


def score_series(points: Sequence[Point], threshold: float | None, *, title: str) -> Markup:
    """A line through the points' scores."""
    top = _top([*points, Point("", threshold)], (0.4, 0.6, 0.8, 1.0))
    parts = _grid(["0", f"{top / 2:.1f}", f"{top:.1f}"])
    if threshold is not None:
        at = _share(1 - threshold / top)
        parts.append(_tag("line", "threshold", x1=0, x2="100%", y1=at, y2=at))
        # Above the plot, where no dot can cover it.
        name = f"- - threshold {threshold:.2f}"
        parts.append(_tag("text", "threshold-name", name, x="100%", y=-10, text_anchor="end"))
    spots = {
        place: (_share((place + 0.5) / len(points)), _share(1 - point.value / top))
        for place, point in enumerate(points)
        if point.value is not None
    }
    for place, (x, y) in spots.items():
        if following := spots.get(place + 1):
            parts.append(_tag("line", "line", x1=x, y1=y, x2=following[0], y2=following[1]))
    for place, (x, y) in spots.items():
        value = points[place].value or 0
        alone = place - 1 not in spots and place + 1 not in spots
        kind = "" if alone or len(points) <= _DOTTED_POINTS else "quiet"
        kind = "over" if threshold is not None and value > threshold else kind
        hint = _tag("title", "", _hint(points[place], f"{value:.2f}"))
        parts.append(_tag("circle", f"dot {kind}", hint, cx=x, cy=y, r=4))
    return _chart(title, parts + _labels(points) + _links(points))


def sparkline(rates: Sequence[float | None], *, title: str) -> Markup:
    """Small bars with no axes. They fill up at a rate of one half, so that rows compare."""
    heights = ((x, rate) for x, rate in enumerate(rates) if rate is not None)
    path = "".join(f"M{x + 0.5} 20v-{1 + min(rate * 2, 1) * 19:.1f}" for x, rate in heights)
    box = {"viewBox": f"0 0 {len(rates)} 20", "preserveAspectRatio": "none"}
    return _tag("svg", "spark", _tag("path", "", d=path), role="img", aria_label=title, **box)


def _chart(title: str, parts: list[Markup]) -> Markup:
    return _tag("svg", "chart", Markup().join(parts), role="img", aria_label=title)


def _top(points: Sequence[Point], choices: Sequence[float]) -> float:
    most = max((point.value or 0 for point in points), default=0)
    return next((top for top in choices if top >= most), most)


def _grid(names: Sequence[str]) -> list[Markup]:
    parts = []
    for step, name in enumerate(names):
        y = _share(1 - step / (len(names) - 1))
        parts.append(_tag("line", "grid", x1=0, x2="100%", y1=y, y2=y))
        parts.append(_tag("text", "", name, x=-8, y=y, dy=4, text_anchor="end"))
    return parts


def _bar(left: float, right: float, height: float, kind: str, hint: str) -> Markup:
    height = max(height, 0.012)  # Or a small value would look like none.
    box = {"x": left, "width": right - left, "y": 1 - height, "height": height}
    shares = {name: _share(value) for name, value in box.items()}
    return _tag("rect", f"bar {kind}", _tag("title", "", hint), rx=1.5, **shares)


def _labels(points: Sequence[Point]) -> list[Markup]:
    """Axis labels, as many as fit on a phone."""
    short = all(len(point.label) <= 4 for point in points)
    step = max(-(-len(points) // (_AXIS_LABELS * (3 if short else 1))), 1)
    return [
        _label((place + 0.5) / len(points), points[place].label)
        for place in range(step // 2, len(points), step)
    ]


def _links(points: Sequence[Point]) -> list[Markup]:
    """A whole column each, which a finger can hit. Keyboards get the same links in the page."""
    links, width = [], 1 / max(len(points), 1)
    for place, point in enumerate(points):
        if point.link and point.value is not None:
            hint = _tag("title", "", f"{point.label}: {point.note}")
            box = {"x": _share(place * width), "width": _share(width), "height": "100%"}
            links.append(_tag("a", "", _tag("rect", "", hint, **box), href=point.link, tabindex=-1))
    return links


def _label(x: float, name: str) -> Markup:
    """What follows a comma, such as a date's time, goes on a second line."""
    name = name if len(name) <= _LABEL_CHARS else name[: _LABEL_CHARS - 1] + "…"
    place = {"x": _share(x), "y": "100%", "text_anchor": "middle"}
    lines = zip(name.split(", ", 1), (18, 31), strict=False)
    return Markup().join(_tag("text", "", line, dy=down, **place) for line, down in lines)


def _hint(point: Point, value: str) -> str:
    return f"{point.label}: {value}" + (f" ({point.note})" if point.note else "")


def _share(fraction: float) -> str:
    return f"{fraction * 100:.2f}%"


def _tag(name: str, css: str, content: str = "", /, **attributes: object) -> Markup:
    """An SVG element. Everything but `Markup` is escaped."""
    named = ({"class": css.strip()} if css else {}) | attributes
    pairs = (Markup(' %s="%s"') % (key.replace("_", "-"), value) for key, value in named.items())
    return Markup("<%s%s>%s</%s>") % (name, Markup().join(pairs), content, name)
