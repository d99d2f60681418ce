"""Reads and writes the file of `--record` and `--replay`: JSON Lines, a header and then one model call on each line."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evaltui.core.errors import UsageError
from evaltui.replay.recording import UNKNOWN_TIME, Owner, Recording

FORMAT = 1
PLACEHOLDER = "evaltui-replay-needs-no-key-0"  # the same for all, as two variables may have held one key
_HEADER_START = b'{"evaltui_recording"'
KEY_VARIABLE = re.compile(
    r"[A-Z\d_]+_API_(KEY|TOKEN)|ANTHROPIC_AUTH_TOKEN|AZURE_OPENAI_(AD_TOKEN|KEY)|HF_TOKEN"
    r"|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|BEARER_TOKEN_BEDROCK)"
)


class _FileHeader(Struct, frozen=True):
    evaltui_recording: int
    key_variables: list[str] = []  # the names of the keys that were set, which a replay gives placeholders


class RecordFile:
    """The recordings of one file. Suite paths are absolute here, and relative to the file on disk."""

    def __init__(self, name: str, flag: str = "--replay", *, must_exist: bool = True) -> None:
        self._path = os.path.abspath(name)
        self._key_variables: set[str] = set()
        self._by_key: dict[tuple[str, str], list[Recording]] = defaultdict(list)
        self._by_owner: dict[Owner, list[Recording]] = defaultdict(list)
        try:
            with open(self._path, "rb") as file:
                lines = file.read().splitlines()
        except OSError as error:
            if must_exist or not isinstance(error, FileNotFoundError):
                hint = f" Make it with --record {name}." if isinstance(error, FileNotFoundError) else ""
                raise UsageError(f"{flag} {name} cannot be read: {error.strerror}.{hint}") from None
            lines = []
        if any(lines) and not lines[0].startswith(_HEADER_START):
            raise UsageError(f"{flag} {name} is not a file that --record wrote, and is left as it is. Name another.")
        for number, line in enumerate(lines, 1):
            try:
                self._read_line(line)
            except ValueError as error:
                raise UsageError(f"{name}:{number} cannot be read: {error}. Mend it, or delete the file.") from None

    def _read_line(self, line: bytes) -> None:
        if line.startswith(_HEADER_START):  # there are several where the files of shards were concatenated
            header = msgspec.json.decode(line, type=_FileHeader)
            if header.evaltui_recording > FORMAT:
                raise ValueError("a newer evaltui wrote it")
            self._key_variables.update(filter(KEY_VARIABLE.fullmatch, header.key_variables))
        elif line.strip():
            recording = msgspec.json.decode(line, type=Recording)
            path = os.path.normpath(os.path.join(os.path.dirname(self._path), recording.owner.path))
            self.add(replace(recording, owner=replace(recording.owner, path=path)))

    def with_key(self, owner: Owner, key: str) -> list[Recording]:
        return self._by_key.get((owner.path, key), [])

    def last_request(self, owner: Owner, caller: str, branch: str, number: int) -> tuple[str, bytes] | None:
        calls = [recording for recording in self._by_owner.get(owner, ()) if recording.caller == caller]
        nearest = min(calls, key=lambda call: (call.branch != branch, abs(call.number - number)), default=None)
        return (nearest.key, bytes(nearest.request)) if nearest else None

    def add(self, recording: Recording) -> None:
        self._by_key[recording.owner.path, recording.key].append(recording)
        self._by_owner[recording.owner].append(recording)

    def placeholder_keys(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Values for the keys that were set while recording and are missing now. An SDK needs one to start."""
        return {name: PLACEHOLDER for name in sorted(self._key_variables) if not environment.get(name)}

    def save(self, new: Iterable[Recording], is_outdated: Callable[[Owner], bool], variables: Iterable[str]) -> None:
        """Write the new recordings, with the old ones whose owner is not outdated."""
        kept = [call for owner, calls in self._by_owner.items() if not is_outdated(owner) for call in calls]
        latest = {(call.owner, call.key, call.occurrence): call for call in (*kept, *new)}
        header = _FileHeader(FORMAT, sorted({*self._key_variables, *filter(KEY_VARIABLE.fullmatch, variables)}))
        recordings = sorted(map(self._to_commit, latest.values()), key=_order)
        with open(f"{self._path}.tmp", "wb") as draft:
            draft.write(msgspec.json.Encoder().encode_lines([header, *recordings]))
        os.replace(draft.name, self._path)

    def _to_commit(self, recording: Recording) -> Recording:
        path = os.path.relpath(recording.owner.path, os.path.dirname(self._path)).replace(os.sep, "/")
        return replace(
            recording,
            owner=replace(recording.owner, path=path),
            server="",
            sent_at=UNKNOWN_TIME,
            session="",
            run_at=UNKNOWN_TIME,
        )


def _order(call: Recording) -> tuple[Owner, bool, str, str, int, str, int]:
    return call.owner, call.caller != "target", call.caller, call.branch, call.number, call.key, call.occurrence


@contextmanager
def updating(name: str) -> Iterator[RecordFile]:
    """Read the file in order to save it, while no other process does, such as another shard."""
    folder = os.path.dirname(os.path.abspath(name))
    os.makedirs(folder, exist_ok=True)
    if sys.platform == "win32":
        yield RecordFile(name, "--record", must_exist=False)
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield RecordFile(name, "--record", must_exist=False)
    finally:
        os.close(descriptor)
