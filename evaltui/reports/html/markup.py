"""Builds HTML. A plain string is always masked and escaped, so outside text cannot become markup."""

from collections.abc import Iterable, Sequence
from html import escape
from urllib.parse import urlencode

from evaltui.core.media import hide_media
from evaltui.core.secrets import redact
from evaltui.core.text import clean
from evaltui.presentation.styled import StyledText


class Html(str):
    """Markup that `tag` has built."""

    __slots__ = ()


Content = str | Iterable["Content"] | None


def markup(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(clean(redact(hide_media(content)))))
    return Html("".join(map(markup, content or ())))


def tag(name: str, /, *children: Content, **attributes: str | bool | None) -> Html:
    """Build an element. `name` may end in classes, as in "p.dim". An attribute of None or False is left out."""
    name, _, classes = name.partition(".")
    attributes["class"] = classes.replace(".", " ").strip() or None
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else markup(value)}"'
        for key, value in attributes.items()
        if value
    )
    return Html(f"<{name}{written}>{markup(children)}</{name}>")


def span(piece: StyledText) -> Html:
    return tag(f"span.{piece[1]}", piece[0])


def badge(piece: StyledText) -> Html:
    return tag(f"span.badge.{piece[1]}", piece[0])


def bullets(lines: Iterable[Content]) -> Html | None:
    entries = [tag("li", line) for line in lines]
    return tag("ul", entries) if entries else None


def table(label: str, head: Sequence[Content], rows: Iterable[Sequence[Content]]) -> Html | None:
    """Build a table whose first column names the rows. It scrolls sideways, by keyboard too, where it is too wide."""
    body = [tag("tr", tag("th", first, scope="row"), (tag("td", cell) for cell in rest)) for first, *rest in rows]
    header = tag("thead", tag("tr", (tag("th", title, scope="col") for title in head)))
    whole = tag("table", header, tag("tbody", body))
    return tag("div.scroll", whole, tabindex="0", role="group", aria_label=label) if body else None


def part(title: Content, *children: Content) -> Html | None:
    """Build a titled part of a card, or nothing if it has no content."""
    return tag("div.part", tag("h3", title), body) if (body := markup(children)) else None


def items_link(content: Content, **filters: str) -> Html:
    """Link to the list of items. The filters are named as the list's controls are, and `item` opens one."""
    query = urlencode({name: clean(redact(value)) for name, value in filters.items()})
    return tag("a", content, href=f"#items?{query}")
