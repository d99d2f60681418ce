"""Decides what changed files mean for each suite: nothing, a rerun, or a stale result."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from evaltui.core.locations import display_path
from evaltui.observe.project_files import is_log, matches
from evaltui.observe.signatures import Dependency, Signatures
from evaltui.watch.authors import Author, Authors
from evaltui.watch.dependency_set import DependencySet
from evaltui.watch.project_changes import ProjectChanges


@dataclass
class Effect:
    """The changes that concern one suite, each in words by its path."""

    rerun: dict[str, str] = field(default_factory=dict)
    stale: dict[str, str] = field(default_factory=dict)
    packages: bool = False


def summarise(changes: dict[str, str]) -> str:
    words = list(dict.fromkeys(changes.values()))
    return words[0] if len(words) == 1 else f"{words[0]}, and {len(words) - 1} more"


class Effects:
    """Works out the effect of one set of changes. It updates each suite's signatures, so that a change counts once."""

    def __init__(
        self,
        authors: Authors,
        project: ProjectChanges,
        now: Signatures,
        explained: Callable[[str], bool],
        runs: Iterable[DependencySet],
    ) -> None:
        self._authors, self._project, self._now, self._explained = authors, project, now, explained
        self._runs = list(runs)
        self._known: dict[str, Author] = {}

    def on(
        self, run: DependencySet, paths: set[str] | None, files: Iterable[str], has_server: Callable[[], bool]
    ) -> Effect:
        """Weigh the dependencies that `paths` concern, and the project's `files` that have changed."""
        effect = Effect()
        for dependency, words in run.changes(paths, self._now).items():
            author = self._author_of_change(dependency, run)
            if author == "not yet known" or (author == "run" and not run.has_exited):
                run.undecided.add(dependency.subject)
            else:
                run.undecided.discard(dependency.subject)
                run.signatures[dependency] = self._now[dependency]
                effect.packages |= dependency.kind == "packages"
                self._add(effect, run, dependency.subject, words, author)
        for path in sorted(files):
            if path not in self._project.ever_folders and (action := self._action_for_unseen(run, path, has_server)):
                author, words = self._author(path), f"{display_path(path)} changed"
                if author == "unknown" and run.edits_before.get(path, 0) == self._project.changed_at.get(path):
                    continue  # the run began with it
                if author == "unknown" or (author == "user" and action == "stale"):
                    effect.stale.setdefault(path, _in_doubt(words) if author == "unknown" else words)
                elif author == "user":
                    effect.rerun.setdefault(path, words)
        return effect

    def _add(self, effect: Effect, run: DependencySet, path: str, words: str, author: Author) -> None:
        if author == "user":
            effect.rerun.setdefault(path, words)
        elif author == "unknown":
            effect.stale.setdefault(path, _in_doubt(words))
        elif path not in run.written and not os.path.isdir(path) and not self._authors.is_evaltuis(path):
            effect.stale.setdefault(path, f"another run wrote {display_path(path)}")

    def _action_for_unseen(
        self, run: DependencySet, path: str, has_server: Callable[[], bool]
    ) -> Literal["rerun", "stale"] | None:
        unseen = run.unseen
        if matches(path, unseen.declared):
            return "rerun"
        if run.reads(path) or is_log(path) or self._explained(path):
            return None
        if matches(path, unseen.named) and not (path.endswith(".py") and not unseen.child_process):
            return "stale" if unseen.local_ports and has_server() else "rerun"
        if unseen.local_ports and has_server():  # it still runs its old code, so a rerun would prove nothing
            return "stale"
        if unseen.child_process:
            return "rerun" if path.endswith(".py") else "stale"
        is_data = unseen.native_code and not path.endswith((".py", ".md"))
        return "stale" if is_data and not any(other.reads(path) for other in self._runs) else None

    def _author(self, path: str) -> Author:
        if path not in self._known:
            self._known[path] = self._authors.of(path)
        return self._known[path]

    def _author_of_change(self, dependency: Dependency, run: DependencySet) -> Author:
        if dependency.kind in ("env", "packages"):
            return "user"
        if dependency.kind != "list":
            is_log_file = dependency.kind == "named" and is_log(dependency.subject)
            if is_log_file and not matches(dependency.subject, run.unseen.declared):
                run.written.add(dependency.subject)
                return "run"
            author = self._author(dependency.subject)
            if author == "user" and dependency.kind == "named" and run in self._authors.running:
                # The news that a run has started a process may come after the first write of that process.
                is_input = dependency.subject.endswith(".py") or matches(dependency.subject, run.unseen.declared)
                return "user" if is_input else "not yet known"
            return author
        changed = run.changed | {path for path, at in self._project.changed_at.items() if at >= run.began_ns}
        authors = {self._author(path) for path in changed if os.path.dirname(path) == dependency.subject}
        if not authors and any(os.path.dirname(path) == dependency.subject for path in run.written):
            return "run"  # a folder outside the project
        order: tuple[Author, ...] = ("user", "not yet known", "unknown", "run")
        return next((author for author in order if author in authors), "user")


def _in_doubt(words: str) -> str:
    return (
        f"{words} during the run, by an edit or by the run itself (if only runs write it, list it in written_by_runs)"
    )
