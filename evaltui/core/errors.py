"""The exceptions that evaltui raises on purpose. Each message says what is wrong and how to mend it."""

from evaltui.core.locations import Location, caller


class EvaltuiError(Exception):
    """The base of all of evaltui's errors."""


class UsageError(EvaltuiError):
    """A flag, a setting or a file named on the command line is wrong."""


class SuiteError(EvaltuiError, ValueError):
    """A mistake in a suite or its data. It points at `where`, or else at the user's line that was running."""

    def __init__(self, problem: str, where: Location | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.where = where or caller()

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}" if self.where else self.problem


class NoSuite(SuiteError):
    """A file that was to hold suites has none."""


class NameClash(SuiteError):
    """Two suites have one name."""


class ModelError(EvaltuiError):
    """A model gave no usable reply."""


class CallsStopped(ModelError):
    """No further model call can succeed in this run: a bad key, an empty account, or the cap on calls."""


class MediaNotShown(ModelError):
    """A model cannot be sent an attachment, refused it, or says that it did not get it."""


class TimedOut(EvaltuiError):
    """A target call or a step ran past its time-out."""
