"""Stores model replies for every version of a target. The oldest make way when the file reaches its size limit."""

import zlib
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from evaltui.replay.recording import NO_REQUEST, Owner, Recording
from evaltui.store.database import Database

NAME = "recordings.db"
MAX_BYTES = 200_000_000
_MIGRATIONS = (
    """
    CREATE TABLE recordings (
        path BLOB, key TEXT, owner BLOB, server TEXT, occurrence INTEGER, place BLOB, sent_at REAL, recording BLOB,
        UNIQUE (path, key, owner, server, occurrence)
    );
    CREATE INDEX by_place ON recordings (place, sent_at)
    """,
    "DROP INDEX by_place; CREATE TABLE requests (place BLOB UNIQUE, key TEXT, request BLOB)",
    "DELETE FROM recordings WHERE substr(recording, 1, 1) = x'78'",  # streams were compressed JSON
)
_SAME = "path = ?1 AND key = ?2 AND owner = ?3 AND server = ?4 AND occurrence = ?5"
_INSERT = f"""
    INSERT OR REPLACE INTO recordings (path, key, owner, server, occurrence, sent_at, recording)
    SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7
    WHERE NOT EXISTS (SELECT 1 FROM recordings WHERE {_SAME} AND sent_at > ?6)
"""
_USED_BYTES = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DELETE_OLDEST = """
    DELETE FROM {0} WHERE rowid IN (SELECT rowid FROM {0} ORDER BY rowid LIMIT (SELECT count(*) / 10 + 1 FROM {0}))
"""
_encode = msgspec.json.Encoder().encode


class RecordingStore:
    """Reads and writes `recordings.db`. Requests only serve to explain a miss, so each call keeps just its latest."""

    def __init__(self, root: str, warn: Callable[[str], None], max_bytes: int = MAX_BYTES) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)
        self._max_bytes = max_bytes
        self._unchecked_bytes = max_bytes  # written since the size was last checked

    def with_key(self, owner: Owner, key: str) -> list[Recording]:
        query, path = "SELECT recording FROM recordings WHERE path = ? AND key = ?", _encode(owner.path)
        return self._read(f"{query} AND owner = ?", path, key, _encode(owner)) or self._read(
            f"{query} ORDER BY sent_at DESC LIMIT 20", path, key
        )

    def last_request(self, owner: Owner, caller: str, branch: str, number: int) -> tuple[str, bytes] | None:
        query = "SELECT key, request FROM requests WHERE place = ?"
        return next(iter(self._database.read(query, _encode((owner, caller, branch, number)))), None)

    def add(self, recording: Recording) -> None:
        """Save a recording at once, so that it outlives a killed process. It replaces none that was sent later."""
        owner, data = recording.owner, _packed(replace(recording, request=NO_REQUEST))
        place = _encode((owner, recording.caller, recording.branch, recording.number))
        identity = _encode(owner.path), recording.key, _encode(owner), recording.server, recording.occurrence
        self._database.write(
            (_INSERT, [(*identity, recording.sent_at, data)]),
            ("INSERT OR REPLACE INTO requests VALUES (?, ?, ?)", [(place, recording.key, recording.request)]),
        )
        self._unchecked_bytes += len(data) + len(recording.request)
        if self._unchecked_bytes > self._max_bytes // 100:
            self._unchecked_bytes = 0
            self._keep_to_size()

    def close(self) -> None:
        self._database.close()

    def _read(self, query: str, *parameters: object) -> list[Recording]:
        rows = self._database.read(query, *parameters)
        try:
            return [_unpacked(data) for (data,) in rows]
        except (msgspec.DecodeError, zlib.error) as error:
            self._database.report(error)
            return []

    def _keep_to_size(self) -> None:
        before = None
        while (rows := self._database.read(_USED_BYTES)) and rows != before and rows[0][0] > self._max_bytes * 0.95:
            before = rows
            request_bytes = self._database.read("SELECT total(length(request)) FROM requests")
            has_long_requests = request_bytes and request_bytes[0][0] > self._max_bytes / 4
            self._database.execute(_DELETE_OLDEST.format("requests" if has_long_requests else "recordings"))


def _packed(recording: Recording) -> bytes:
    """Encode a recording. A stream's events repeat each other, and would be slow to escape as JSON."""
    if not recording.reply.events:
        return _encode(recording)
    compressor = zlib.compressobj(1, memLevel=5)  # smaller tables are quicker to set up, and do as well
    return compressor.compress(msgspec.msgpack.encode(recording)) + compressor.flush()


def _unpacked(data: bytes) -> Recording:
    if data.startswith(b"{"):
        return msgspec.json.decode(data, type=Recording)
    return msgspec.msgpack.decode(zlib.decompress(data), type=Recording)
