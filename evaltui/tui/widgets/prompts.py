"""The two places where the user types: the filter, and the name of a file."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Static

from evaltui.core.errors import UsageError
from evaltui.core.text import one_line


class LineInput(Input):
    """A text field whose editing keys have priority, so that they keep their order among the typed characters."""

    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]


class FilterInput(LineInput):
    """Takes the footer's place, and narrows the items while the user types."""

    DEFAULT_CSS = "FilterInput { dock: bottom; width: 100%; padding: 0 1 !important; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,down,up", "submit", show=False, priority=True)]

    def __init__(self, text: str, changed: Callable[[str], None], done: Callable[[], None]) -> None:
        hint = "Filter by any text, or by field:value. ! inverts, Enter keeps, Esc clears."
        super().__init__(text, placeholder=hint, compact=True, select_on_focus=False)
        self.cursor_blink = False
        self._changed, self._done = changed, done

    def on_input_changed(self, event: Input.Changed) -> None:
        self._changed(event.value)

    async def action_submit(self) -> None:
        self._changed(self.value)
        self._done()


class PathPrompt(ModalScreen[None]):
    """Asks for a file's path. If `accept` raises `UsageError`, it shows the message and stays open."""

    DEFAULT_CSS = """
    PathPrompt { align: center middle; }
    PathPrompt > Vertical { width: 76; max-width: 100%; height: auto; padding: 1 2; }
    PathPrompt > Vertical { border: round $primary; background: $background; }
    PathPrompt Input { margin: 1 0; }
    PathPrompt .problem { color: $error; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False, priority=True)]

    def __init__(self, question: str, suggested: str, accept: Callable[[str], Awaitable[None]]) -> None:
        super().__init__()
        self._question, self._accept = question, accept
        self._input = LineInput(suggested, compact=True)
        self._input.cursor_blink = False
        self._message = Static(Content("Enter confirms, Esc cancels."))

    def compose(self) -> Iterator[Widget]:
        yield Vertical(Static(Content(one_line(self._question, 200))), self._input, self._message)

    def on_mount(self) -> None:
        self.set_focus(self._input)

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        await self.submit(event.value)

    async def submit(self, typed: str) -> None:
        if not (path := typed.strip().strip("\"'")) or not self.is_active:
            return
        try:
            await self._accept(path)
        except UsageError as error:
            self._message.update(Content(one_line(str(error), 400)))
            self._message.add_class("problem")
        else:
            if self.is_active:
                self.dismiss()
