"""Imports ahead of a suite what it will import, and checks afterwards that doing so changed nothing."""

import os
import sys
from contextlib import suppress
from importlib import import_module

from evaltui.base.locations import is_installed
from evaltui.dependencies.observer import Observer
from evaltui.dependencies.project import Project, namespace_of
from evaltui.engine.job import LIBRARIES, Preload
from evaltui.results.events import WarmUp

# Every worker may have these, so they never call for a standby of the suite's own.
_COMMON = frozenset(
    {"chardet", "evaltui", "msgspec", "typing_extensions"}
    | {"annotated_types", "pydantic", "pydantic_core", "typing_inspection"}
    | {"anyio", "certifi", "h11", "httpcore", "httpx", "idna", "sniffio"}
)


class Warmth:
    def __init__(self) -> None:
        self._at_start = set(sys.modules)
        self._warm_up = WarmUp()
        self._preloaded: set[str] = set()

    def preload(self, order: Preload) -> None:
        with suppress(Exception):  # the suite will meet the same fault, and report it in its place
            _preload_libraries(order.libraries)
        for name in order.warm_up.modules:
            with suppress(Exception, SystemExit):
                import_module(name)
        if order.warm_up.modules:
            self._warm_up = order.warm_up
        self._preloaded = {name for name in sys.modules if "." not in name} - self._at_start

    def changed_the_result(self, observer: Observer, project: Project | None) -> bool:
        """Whether the suite could have loaded differently with nothing imported ahead."""
        if not self._preloaded:
            return False
        for folder in filter(None, map(observer.path_of, sys.path)):
            with suppress(OSError):
                names = (name for name in os.listdir(folder) if name.removesuffix(".py") in self._preloaded)
                if any(name.endswith(".py") or os.path.isfile(f"{folder}/{name}/__init__.py") for name in names):
                    return True
        if not self._warm_up.modules:
            return False
        return observer.changed_environment or bool(project and set(self._warm_up.imports) - _imports(project))

    def for_next_time(self, observer: Observer, project: Project) -> WarmUp:
        loaded = list(sys.modules.items())
        libraries = tuple(name for name in LIBRARIES if name in sys.modules)
        if observer.changed_environment:  # a module may read the variable as it is imported
            return WarmUp(libraries=libraries)
        modules = tuple(
            name
            for name, module in loaded
            if name not in self._at_start
            and name.partition(".")[0] not in _COMMON
            and is_installed(namespace_of(module).get("__file__") or "")
            and getattr(namespace_of(module).get("__spec__"), "name", None) == name
        )
        return WarmUp(modules, tuple(sorted(_imports(project))) if modules else (), libraries)


def _imports(project: Project) -> set[str]:
    """The installed modules that the user's code names in its imports."""
    names = {name for module in project.modules.values() for unit in module.units for name in unit.statement.modules}
    quiet = _COMMON | sys.stdlib_module_names
    return {
        name
        for name in names
        if (top := name.partition(".")[0]) and top not in quiet and not project.is_users_package(top)
    }


def _preload_libraries(libraries: tuple[str, ...]) -> None:
    if libraries:
        import evaltui

        for name in ("checks", "Agent", "Judge", "ScriptedModel", "filter_run", "load_cases"):
            getattr(evaltui, name)
        import_module("evaltui.dependencies.effects")
    if "chardet" in libraries:
        import_module("evaltui.suites.data").warm_up()
    if "asyncio" in libraries:
        import_module("asyncio")
        import_module("concurrent.futures.thread")
    if "httpx" in libraries:
        from evaltui.models import transport

        transport.warm_up()
    if "pydantic" in libraries:
        from evaltui.scoring.score_reply import score_reply

        score_reply(1).model_json_schema()  # pydantic imports most of itself for its first model
