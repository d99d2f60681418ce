"""The themes, and the colours that each style name has in a theme."""

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    name="evaltui-dark",
    primary="#6cb0ff",
    secondary="#5fd0d0",
    accent="#d59bf6",
    success="#68d391",
    warning="#f2c261",
    error="#ff7b83",
    foreground="#dde3ec",
    background="#12161d",
    surface="#1a202a",
    panel="#252d3a",
)
LIGHT = Theme(
    name="evaltui-light",
    primary="#0b5fc4",
    secondary="#08727a",
    accent="#8a36c4",
    success="#17753a",
    warning="#946000",
    error="#c4222f",
    foreground="#1f2630",
    background="#fcfcfa",
    surface="#f0f1f2",
    panel="#e2e5e9",
    dark=False,
)


class Palette:
    """Maps style names to Rich styles. Names combine, as in "bad bold", and the later one wins."""

    def __init__(self, theme: Theme) -> None:
        self._styles = _terminal_styles(theme) if theme.ansi else _blended_styles(theme)
        self._styles |= {"bold": Style(bold=True), "italic": Style(italic=True)}
        self._combined: dict[str, Style] = {}

    def __getitem__(self, names: str) -> Style:
        if (style := self._combined.get(names)) is None:
            style = self._combined[names] = Style.combine([self._styles[name] for name in ("text", *names.split())])
        return style


_palettes: dict[str, Palette] = {}


def palette_of(theme: Theme) -> Palette:
    if theme.name not in _palettes:
        _palettes[theme.name] = Palette(theme)
    return _palettes[theme.name]


def _hues(theme: Theme) -> dict[str, Color]:
    hues = {"good": theme.success, "warn": theme.warning, "bad": theme.error, "note": theme.secondary}
    hues |= {"error": theme.accent, "focus": theme.primary}
    return {name: Color.parse(hue or theme.primary) for name, hue in hues.items()}


def _blended_styles(theme: Theme) -> dict[str, Style]:
    variables = theme.to_color_system().generate()
    text, background = Color.parse(variables["foreground"]), Color.parse(variables["background"])
    hues = {name: _legible(hue, background, text) for name, hue in _hues(theme).items()}
    styles = {name: Style(color=hue.rich_color) for name, hue in hues.items()}
    for name, hue, mark in (("added", "good", Style(bold=True)), ("removed", "bad", Style(strike=True))):
        styles[name] = styles[hue] + mark + Style(bgcolor=background.blend(hues[hue], 0.16).rich_color)
    return styles | {
        **{f"{name}-soft": Style(color=background.blend(hue, 0.42).rich_color) for name, hue in hues.items()},
        "ghost": Style(color=background.blend(text, 0.13).rich_color),
        "text": Style(color=text.rich_color, bgcolor=background.rich_color),
        "dim": Style(color=background.blend(text, 0.6 if theme.dark else 0.68).rich_color),
        "faint": Style(color=background.blend(text, 0.28).rich_color),
        "cursor": Style(bgcolor=background.blend(hues["focus"], 0.22 if theme.dark else 0.16).rich_color),
        "resting": Style(bgcolor=background.blend(text, 0.08).rich_color),
        **{
            f"on-{name}": Style(color=background.rich_color, bgcolor=hue.rich_color, bold=True)
            for name, hue in hues.items()
        },
    }


def _legible(hue: Color, background: Color, text: Color) -> Color:
    """Blend a colour towards the text's if it is too near the background to read."""
    return hue if abs(hue.brightness - background.brightness) > 0.35 else hue.blend(text, 0.4)


def _terminal_styles(theme: Theme) -> dict[str, Style]:
    """Styles for the terminal's own colours, or for none. Bold and reverse replace backgrounds."""
    styles = {name: Style(color=hue.rich_color) for name, hue in _hues(theme).items()} | {
        "error": Style(color="magenta")
    }
    return styles | {
        **{f"on-{name}": style + Style(reverse=True, bold=True) for name, style in styles.items()},
        "text": Style(color="default", bgcolor="default"),
        "dim": Style(dim=True),
        "faint": Style(dim=True),
        "ghost": Style(dim=True),
        **{f"{name}-soft": style + Style(dim=True) for name, style in styles.items()},
        "cursor": Style(color="default", reverse=True, dim=False),
        "resting": Style(bold=True),
        "added": styles["good"] + Style(bold=True),
        "removed": styles["bad"],
    }
