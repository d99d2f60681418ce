"""The base class of `Agent` and `HttpTarget`. Any other target is just a function."""


class BuiltInTarget:
    label: str  # shown in reports
    extras: frozenset[str]  # the keyword arguments that it takes besides the input
    shows_tools = False  # each of its tool calls is in what it returns
    takes_messages = False  # its history is `Message`s, where a function gets chat dicts

    def check(self) -> None:
        """Raise `SuiteError` for a mistake that can be found without sending anything."""

    @property
    def functions(self) -> tuple[object, ...]:
        """The user's own functions that it calls."""
        return ()
