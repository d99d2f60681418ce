"""What the command line and `[tool.evaltui]` decide about a run."""

from msgspec import Struct

MAX_CONCURRENCY = 1024
REPORT_KINDS = ("json", "junit", "markdown", "html", "csv")
MAX_REPEAT = 10_000
JOBS = 8  # suites at once, by default
ITEMS_IN_FLIGHT = 32  # in all suites together, unless one asks for more


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (rate or 0) < 1e9 for rate in (self.input, self.output, self.cached_input, self.cache_write)):
            raise ValueError("a price must be a number of US dollars, 0 or more")


class ProviderLimits(Struct, frozen=True, forbid_unknown_fields=True):
    requests_per_minute: float | None = None
    max_in_flight: int | None = None


class Settings(Struct, frozen=True, kw_only=True):
    """None leaves the choice to each suite."""

    paths: tuple[str, ...] = (".",)
    filter: str | None = None
    sample: int | None = None
    shard: tuple[int, int] | None = None
    concurrency: int | None = None
    jobs: int | None = None
    timeout: float | None = None
    repeat: int | None = None
    max_errors: int | None = None
    by: tuple[str, ...] = ()
    strict: bool = False
    judge: str | None = None
    cache: bool = True
    resume: bool = False
    rescore: bool = False
    dry_run: bool = False
    labels_only: bool = False  # score the labelled outputs, and run no case
    max_judge_calls: int | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    record: str | None = None
    replay: str | None = None
    json: str | None = None
    junit: str | None = None
    markdown: str | None = None
    html: str | None = None
    csv: str | None = None
    baseline: str | None = None
    fail_on_regression: bool = False
    keep_runs: int = 100
    written_by_runs: tuple[str, ...] = ()  # files, folders and globs in which a change during a run is never an edit
    prices: dict[str, Price] = {}
    providers: dict[str, ProviderLimits] = {}
    variants: tuple[str, ...] = ()

    @property
    def reports(self) -> dict[str, str]:
        """The file of each report that is asked for, by the name of its setting."""
        return {kind: path for kind in REPORT_KINDS if (path := getattr(self, kind))}
