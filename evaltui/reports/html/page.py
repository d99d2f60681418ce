"""Writes the page: the verdict, the cards, the list of items, and the style and script that it carries."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from evaltui import __version__
from evaltui.analysis.comparison import RunComparison
from evaltui.analysis.leaderboard import groups as variant_groups
from evaltui.core.text import one_line
from evaltui.labels.files import shared_name
from evaltui.presentation import changes, formatting, marks, spending
from evaltui.presentation.caveats import caveats
from evaltui.reports.html import charts
from evaltui.reports.html.items import item_blocks
from evaltui.reports.html.markup import Html, bullets, items_link, markup, span, tag
from evaltui.reports.html.overview import comparison_card, cost_card, leaderboard_card
from evaltui.reports.html.suites import suite_card
from evaltui.results.run_state import RunState
from evaltui.results.suite_state import SuiteState

_MAX_REASONS = 6
_MAX_UNFOLDED = 3  # of more suites, only those with something wrong start unfolded
_MEANINGS: dict[formatting.OutcomeLabel, str] = {
    "PASSED": "The agent met everything that was required of it.",
    "SCORED": "No hard requirement was missed, but a score fell short of its goal.",
    "FAILED": "The agent missed a hard requirement, or did worse than a run that it had to match.",
    "INCOMPLETE": "Not everything could be checked, so this is no pass.",
    "INTERRUPTED": "The run was stopped early, so this is no pass.",
    "PARTIAL": "This is one part of a larger run, and decides nothing alone.",
    "STALE": "These results are out of date, so this is no pass.",
    "NO VERDICT": "Scores were measured, but nothing was required of them.",
    "NOTHING RAN": "Nothing was checked, so this is no pass.",
}


def html_chunks(
    state: RunState, comparison: RunComparison | None = None, baseline: RunState | None = None
) -> Iterator[bytes]:
    """Yield the page in pieces. With `baseline`, each changed item also shows how it differs from there."""
    style, script, suites = _asset("report.css"), _asset("report.js"), formatting.shown_suites(state)
    outcome = formatting.run_outcome(state, comparison, brief=True)
    boards = [members for members in variant_groups(suites).values() if len(members) > 1]
    ranked = {suite for members in boards for suite in members}
    name = formatting.listing([*dict.fromkeys(shared_name(suite.plan) for suite in suites)], 3) or "evaltui"

    def is_unfolded(suite: SuiteState) -> bool:
        return suite not in ranked and (len(suites) - len(ranked) <= _MAX_UNFOLDED or bool(suite.reasons()))

    by_urgency = sorted(suites, key=lambda suite: (suite in ranked, suite.verdict != "failed", not suite.reasons()))
    sections = {
        "Verdict": _verdict(state, comparison, outcome, name),
        "Leaderboard": markup(map(leaderboard_card, boards)),
        "Baseline": comparison and comparison_card(comparison),
        "Scores": markup(suite_card(suite, unfolded=is_unfolded(suite)) for suite in by_urgency),
        "Cost": cost_card(state),
        "Items": Html(_asset("items.html")),
        "Terms": Html(_asset("terms.html")),
    }
    shown = {title: body for title, body in sections.items() if body}
    links = tag("div", (tag("a", title, href=f"#{title.lower()}") for title in shown))
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    page = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">',
        tag("title", f"{outcome.label.capitalize()}: {name}"),
        f"<style>{style}</style></head><body>",
        tag("nav", links, tag("button", "◐", id="theme", aria_label="Switch between light and dark", hidden=True)),
        tag("main", (tag("section", body, id=title.lower(), aria_label=title) for title, body in shown.items())),
        tag("footer.small.dim", f"Written by evaltui {__version__}"),
    ]
    yield "\n".join(page).encode()
    yield from item_blocks(state, comparison, baseline)
    yield f"<script>{script}</script></body></html>\n".encode()


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _verdict(state: RunState, comparison: RunComparison | None, outcome: formatting.RunOutcome, name: str) -> Html:
    info, reasons = state.info, outcome.reasons
    facts = [
        info.started_at and f"{info.started_at[:16].replace('T', ' ')} UTC",
        f"run {info.id}" if info.id else None,
        info.commit and f"commit {info.commit[:12]}",
        formatting.totals_text(state),
        spending.spent_text(state.spenders),
    ]
    rest = reasons[_MAX_REASONS:]
    against = [tag("a", "Against the baseline", href="#baseline"), ": "]
    return tag(
        f"div.card.verdict.is-{outcome.style}",
        tag("p.name", name),
        tag(f"h1.{outcome.style}", outcome.label.capitalize()),
        tag("p.lead", _MEANINGS.get(outcome.label)),
        bullets(reasons[:_MAX_REASONS]),
        tag("details", tag("summary", f"and {len(rest):,} more"), bullets(rest)) if rest else None,
        tag("p", against, span(changes.conclusion(comparison))) if comparison else None,
        (tag("p.notice", tag("b", f"{title}. "), text) for title, text in caveats(state).items()),
        (tag("p.notice", one_line(warning, 1000)) for warning in state.warnings),
        _statuses(state),
        tag("p.small.dim", formatting.joined(facts)),
    )


def _statuses(state: RunState) -> Html | None:
    """Chart how many items ended each way, with a link to each kind."""
    counts = Counter[str](suite.status_of(item) for suite in state.suites for item in suite.finished_items())
    meanings = dict(marks.LEGEND)
    parts, tiles = [], []
    for status, mark in marks.STATUS.items():
        if count := counts[status]:
            parts.append((count, mark[1]))
            tiles.append(items_link([tag("b", span(mark), f" {count:,}"), meanings[mark]], status=status))
    if unfinished := sum(len(suite.items) for suite in state.suites) - counts.total():
        parts.append((unfinished, "track"))
        tiles.append(tag("span", tag("b", f"{unfinished:,}"), "did not finish"))
    return tag("div.part", charts.stacked_bar(parts), tag("div.tiles", tiles)) if parts else None
