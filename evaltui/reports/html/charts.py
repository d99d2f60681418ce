"""Draws the report's charts as SVG. Each has its figures in text beside it, or in its label."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from evaltui.core.text import plural
from evaltui.presentation import marks
from evaltui.presentation.metrics import is_share
from evaltui.reports.html.markup import Html, tag
from evaltui.results.metric_tally import MetricTally
from evaltui.results.tally import BUCKETS, Tally


class Point(NamedTuple):
    rank: int
    name: str
    x: float
    share: float  # of the vertical scale
    style: str


def _percent(share: float) -> str:
    return f"{min(max(share, 0), 1):.2%}"


def bar(gauge: marks.Gauge, interval: Sequence[float] = ()) -> Html:
    """Draw a gauge, with a line for its interval."""
    share, style, ticks = gauge
    shapes = [
        tag("rect.track", y="4", width="100%", height="10", rx="3"),
        tag("rect", y="4", width=_percent(share), height="10", rx="3"),
        *(tag("line.tick", x1=_percent(at), x2=_percent(at), y1="0", y2="18") for at in ticks),
    ]
    if interval:
        shapes.append(tag("line.interval", x1=_percent(interval[0]), x2=_percent(interval[1]), y1="9", y2="9"))
    return tag(f"svg.bar.{style}", shapes, aria_hidden="true")


def score_bar(tally: Tally, interval: Sequence[float] = ()) -> Html | None:
    return bar(marks.score_gauge(tally), [end / tally.info.scale for end in interval]) if tally.scored else None


def metric_bar(tally: MetricTally, held: bool | None) -> Html | None:
    """Draw a metric that runs from 0 to 1. Others have no scale to draw on."""
    return bar(marks.metric_gauge(tally, held)) if tally.value is not None and is_share(tally.info) else None


def stacked_bar(parts: Sequence[tuple[int, str]]) -> Html:
    """Draw counts side by side, each in its style."""
    total, start, shapes = sum(count for count, _ in parts), 0, []
    for count, style in parts:
        shapes.append(tag(f"rect.{style}", x=_percent(start / total), width=_percent(count / total), height="100%"))
        start += count
    return tag("svg.stack", shapes, aria_hidden="true")


def histogram(tally: Tally) -> Html | None:
    """Draw how many items scored in each tenth of the scale."""
    if not tally.scored:
        return None
    step, columns, labels = tally.info.scale / BUCKETS, [], []
    for at, count in enumerate(tally.histogram):
        label = f"{at * step:g} to {(at + 1) * step:g}: {plural(count, 'item')}"
        height = max(count / max(tally.histogram), 0.1) if count else 0.03
        place = {"x": _percent(at / BUCKETS), "y": _percent(1 - height), "height": _percent(height)}
        columns.append(tag("rect" if count else "rect.track", tag("title", label), width="8.5%", **place))
        labels += [label] if count else []
    return tag("svg.histogram.note", columns, role="img", aria_label="; ".join(labels))


def scatter(points: Sequence[Point], title: str, scale: float, x_text: Callable[[float], str]) -> Html:
    """Draw points that show their rank, with both axes from zero."""
    right, shapes = max(point.x for point in points) * 1.1, []
    for share, anchor in ((0, "start"), (0.5, "middle"), (1, "end")):
        y = _percent(1 - share)
        shapes += [
            tag("line.grid", x1="0", x2="100%", y1=y, y2=y),
            tag("text.axis", f"{share * scale:g}", x="-8", y=y, dy="4", text_anchor="end"),
            tag("text.axis", x_text(right * share), x=_percent(share), y="100%", dy="20", text_anchor=anchor),
        ]
    for point in reversed(points):  # the best is drawn on top
        x, y = _percent(point.x / right), _percent(1 - point.share)
        shapes += [
            tag(f"circle.{point.style}", tag("title", f"{point.name}: {x_text(point.x)}"), cx=x, cy=y, r="11"),
            tag("text.rank", str(point.rank), x=x, y=y, dy="4", text_anchor="middle"),
        ]
    return tag("figure", tag("figcaption", title), tag("svg.scatter", shapes, role="img", aria_label=title))
