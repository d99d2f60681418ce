"""Imports ahead of a suite what it will import, and checks afterwards that doing so changed nothing."""

import os
import sys
from contextlib import suppress
from importlib import import_module

from evaltui.core.lazy import compile_patterns
from evaltui.core.locations import is_installed
from evaltui.core.secret_names import secrets_in
from evaltui.observe import hooks
from evaltui.observe.observer import Observer
from evaltui.observe.project import Project, namespace_of
from evaltui.worker.observations import warm_up
from evaltui.worker.protocol import LIBRARIES, PreloadCommand, PreloadPlan

# Every worker may have these, so they never call for a fork server of the suite's own.
_COMMON = frozenset(
    {"evaltui", "msgspec", "typing_extensions"}
    | {"annotated_types", "pydantic", "pydantic_core", "typing_inspection"}
    | {"anyio", "certifi", "h11", "httpcore", "httpx", "idna", "sniffio", "truststore"}
)
# Code that uses one of these may be setting the stage for an import, as in `sys.modules["sqlite3"] = pysqlite3`.
_STAGING = ("sys.modules", "sys.meta_path", "os.chdir", "site.", "gevent.", "eventlet.", "truststore.")
_PATH_AT_START = frozenset(sys.path)


class Preloader:
    def __init__(self) -> None:
        self._at_start = self._loaded_ahead = set(sys.modules)
        self._plan = PreloadPlan()
        self._preloaded: set[str] = set()
        self._early: Observer | None = None  # what the suite's own libraries read as they were imported ahead

    def preload(self, order: PreloadCommand) -> None:
        with suppress(Exception):  # the suite will meet the same fault, and report it in its place
            _preload_libraries(order.libraries)
        if order.plan.modules:
            self._plan = order.plan
            self._import_observed(order.plan.modules)
            with suppress(Exception):  # as above
                from evaltui.worker.tls_contexts import prepare_tls_contexts

                prepare_tls_contexts()
        if order.libraries:  # several runs are to come, so fill the caches that each needs
            warm_up()
            compile_patterns()
            for name, value in os.environ.items():
                secrets_in(name, value)
        self._loaded_ahead = set(sys.modules)
        self._preloaded = {name for name in sys.modules if "." not in name} - self._at_start

    def _import_observed(self, modules: tuple[str, ...]) -> None:
        if self._early is None:
            self._early = Observer(dict(os.environ))
            self._early.loading = False
            hooks.install(self._early)
        self._early.paused = False
        for name in modules:
            with suppress(Exception, SystemExit):
                import_module(name)
        self._early.paused = True  # what the fork server does next, such as forking, is no act of the suite's

    def changed_the_result(self, observer: Observer, project: Project | None) -> bool:
        """Whether the suite could have loaded differently with nothing imported ahead."""
        if not self._preloaded:
            return False
        for folder in filter(None, map(observer.path_of, sys.path)):
            with suppress(OSError):
                names = (name for name in os.listdir(folder) if name.removesuffix(".py") in self._preloaded)
                if any(name.endswith(".py") or os.path.isfile(f"{folder}/{name}/__init__.py") for name in names):
                    return True
        if self._early is None:
            return False
        imported_users_code = bool(self._early.late_modules)
        if imported_users_code or self._early.changed_since_read("file", "named", "exists", "list", "link"):
            return True
        if project is None:
            return observer.changed_environment
        return _sets_the_stage(observer, project) or bool(set(self._plan.imports) - _imports(project))

    def for_next_time(self, observer: Observer, project: Project) -> PreloadPlan:
        loaded = list(sys.modules.items())
        libraries = tuple(name for name in LIBRARIES if name in sys.modules)
        if observer.library_imports_users_code or _sets_the_stage(observer, project):
            return PreloadPlan(libraries=libraries)
        planned = set(self._plan.modules)
        modules = tuple(
            name
            for name, module in loaded
            if name in planned or (name not in self._loaded_ahead and _can_be_preloaded(name, module))
        )
        return PreloadPlan(modules, tuple(sorted(_imports(project))) if modules else (), libraries)


def _can_be_preloaded(name: str, module: object) -> bool:
    return (
        name.partition(".")[0] not in _COMMON
        and is_installed(namespace_of(module).get("__file__") or "")
        and getattr(namespace_of(module).get("__spec__"), "name", None) == name
    )


def _sets_the_stage(observer: Observer, project: Project) -> bool:
    """Whether the user's code changes something that a library may look at as it is imported."""
    if observer.changed_environment or any(is_installed(folder + os.sep) for folder in set(sys.path) - _PATH_AT_START):
        return True
    return any(name.startswith(_STAGING) for name in project.outside_names())


def _imports(project: Project) -> set[str]:
    """Return the installed modules that the user's code names in its imports."""
    common = _COMMON | sys.stdlib_module_names
    return {name for name in project.outside_imports() if name.partition(".")[0] not in common}


def _preload_libraries(libraries: tuple[str, ...]) -> None:
    if "evaltui" in libraries:
        import evaltui

        common = ("checks", "Agent", "Judge", "ScriptedModel", "filter_run", "load_cases")
        if libraries == LIBRARIES:
            import_module("evaltui.worker.file_activity")
        for name in evaltui.__all__ if libraries == LIBRARIES else common:  # an idle watch has time for all
            getattr(evaltui, name)
    if "yaml" in libraries:
        import_module("evaltui.datasets.strict_yaml")
    if "asyncio" in libraries:
        import_module("asyncio")
        import_module("concurrent.futures.thread")
    if "evaltui.llm.connections" in libraries:
        from evaltui.llm import transport

        transport.load()
        import_module("evaltui.llm.judge")
        import_module("evaltui.scoring.attachments")
    if "pydantic" in libraries:
        from evaltui.scoring.score_reply import score_reply

        score_reply(1).model_json_schema()  # pydantic imports most of itself for its first model
