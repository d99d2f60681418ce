"""Stores model replies for every version of a target. The oldest make way when the file reaches its size limit."""

import zlib
from collections.abc import Callable

import msgspec

from evaltui.replay.recording import Owner, Recording
from evaltui.store.database import Database

NAME = "recordings.db"
MAX_BYTES = 200_000_000
_COMPRESS_FROM = 50_000  # bytes; a smaller recording is quicker to store as it is
_MIGRATIONS = (
    """
    CREATE TABLE recordings (
        path BLOB, key TEXT, owner BLOB, server TEXT, occurrence INTEGER, place BLOB, sent_at REAL, recording BLOB,
        UNIQUE (path, key, owner, server, occurrence)
    );
    CREATE INDEX by_place ON recordings (place, sent_at)
    """,
)
_SAME = "path = ?1 AND key = ?2 AND owner = ?3 AND server = ?4 AND occurrence = ?5"
_INSERT = f"""
    INSERT OR REPLACE INTO recordings SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8
    WHERE NOT EXISTS (SELECT 1 FROM recordings WHERE {_SAME} AND sent_at > ?7)
"""
_USED_BYTES = """
    SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DELETE_OLDEST = """
    DELETE FROM recordings
    WHERE rowid IN (SELECT rowid FROM recordings ORDER BY rowid LIMIT (SELECT count(*) / 10 + 1 FROM recordings))
"""
_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder(Recording)


class RecordingStore:
    """Reads and writes `recordings.db`."""

    def __init__(self, root: str, warn: Callable[[str], None], max_bytes: int = MAX_BYTES) -> None:
        self._database = Database(root, NAME, _MIGRATIONS, warn)
        self._max_bytes = max_bytes
        self._unchecked_bytes = max_bytes  # written since the size was last checked

    def with_key(self, owner: Owner, key: str) -> list[Recording]:
        query, path = "SELECT recording FROM recordings WHERE path = ? AND key = ?", _encode(owner.path)
        return self._read(f"{query} AND owner = ?", path, key, _encode(owner)) or self._read(
            f"{query} ORDER BY sent_at DESC LIMIT 20", path, key
        )

    def last_request(self, owner: Owner, caller: str, branch: str, number: int) -> Recording | None:
        query = "SELECT recording FROM recordings WHERE place = ? ORDER BY sent_at DESC LIMIT 1"
        return next(iter(self._read(query, _encode((owner, caller, branch, number)))), None)

    def add(self, recording: Recording) -> None:
        """Save a recording at once, so that it outlives a killed process. It replaces none that was sent later."""
        owner, data = recording.owner, _encode(recording)
        if len(data) > _COMPRESS_FROM:
            data = zlib.compress(data, 1)
        place = _encode((owner, recording.caller, recording.branch, recording.number))
        identity = _encode(owner.path), recording.key, _encode(owner), recording.server, recording.occurrence
        self._database.execute(_INSERT, *identity, place, recording.sent_at, data)
        self._unchecked_bytes += len(data)
        if self._unchecked_bytes > self._max_bytes // 100:
            self._unchecked_bytes = 0
            self._keep_to_size()

    def close(self) -> None:
        self._database.close()

    def _read(self, query: str, *parameters: object) -> list[Recording]:
        rows = self._database.read(query, *parameters)
        try:
            return [_decoder.decode(data if data.startswith(b"{") else zlib.decompress(data)) for (data,) in rows]
        except (msgspec.DecodeError, zlib.error) as error:
            self._database.report(error)
            return []

    def _keep_to_size(self) -> None:
        before = None
        while (rows := self._database.read(_USED_BYTES)) and rows != before and rows[0][0] > self._max_bytes * 0.95:
            before = rows
            self._database.execute(_DELETE_OLDEST)
