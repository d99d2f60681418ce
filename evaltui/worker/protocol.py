"""What the parent asks of a worker."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evaltui.base.settings import Settings
from evaltui.results.events import WarmUp

LIBRARIES = ("asyncio", "evaltui", "httpcore", "pydantic", "yaml")


class Request(Struct, frozen=True, kw_only=True):
    """One suite to run. With no `suite`, the file's first runs, and the parent then asks for each of the others."""

    path: str
    suite: str | None = None
    reuse: Literal["none", "valid", "any"] = "none"  # which stored outputs stand in for the target
    fresh_items: tuple[str, ...] = ()  # case ids whose target is called whatever is stored
    fresh_judge: bool = False  # for `fresh_items` if there are any, and else for all
    trigger: str | None = None
    list_only: bool = False  # load the file and name its suites
    follows: bool = False  # an earlier load of the file named this suite, and this load must agree with it

    def overlaps(self, other: "Request") -> bool:
        return self.path == other.path and (self.suite == other.suite or None in (self.suite, other.suite))

    def replacing(self, older: "Request", *, begun: bool) -> "Request":
        """This request, covering the older one too. That one's wish for fresh calls stands until it has begun."""
        merged = replace(self, suite=self.suite if self.suite == older.suite else None)
        if begun:
            return merged
        reuse = "none" if "none" in (self.reuse, older.reuse) else self.reuse
        fresh_items = () if reuse == "none" else (*older.fresh_items, *self.fresh_items)
        return replace(merged, reuse=reuse, fresh_items=fresh_items, fresh_judge=self.fresh_judge or older.fresh_judge)


class Job(Struct, frozen=True, tag=True):
    request: Request
    settings: Settings
    root: str
    taken_names: dict[str, str]  # of the other files' suites, with their paths
    watching: bool


class Preload(Struct, frozen=True, tag=True):
    """Import ahead: evaltui's own libraries of these kinds, and a suite's third-party modules."""

    libraries: tuple[str, ...] = ()
    warm_up: WarmUp = WarmUp()
    watching: bool = False
