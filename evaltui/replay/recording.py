"""One recorded model call, and the places that hold such recordings."""

from __future__ import annotations

from typing import Protocol

from msgspec import Raw, Struct

from evaltui.replay.exchange import RecordedReply

NO_REQUEST = Raw(b"null")
UNKNOWN_TIME = 0.0  # msgspec leaves a float out only if it is the default's very object


class Owner(Struct, frozen=True, order=True, omit_defaults=True):
    """Who made a call. One with no `case` belongs to no item, and one with no `suite` was made as the file loaded."""

    path: str
    suite: str = ""
    case: str = ""
    trial: int = 0


class Recording(Struct, frozen=True, kw_only=True, omit_defaults=True):
    owner: Owner
    caller: str  # "target", "simulator", or a scorer's id
    branch: str = ""  # the task or thread, among those that the item started
    number: int = 0  # of the call, among those of its caller on that branch
    key: str  # the digest of the request
    occurrence: int = 0  # among the owner's requests with this key
    start_ms: float = 0.0  # from the start of the item
    request: Raw = NO_REQUEST  # normalised, with secrets masked; it only serves to explain a miss
    reply: RecordedReply
    depends_on: str = ""  # the digest of the suite's `depends_on` files, for a private host
    read_timeout: float | None = None  # of the client, in seconds
    # A file that is committed leaves the rest out.
    server: str = ""
    sent_at: float = UNKNOWN_TIME
    session: str = ""  # the id of the watch or command
    run_at: float = UNKNOWN_TIME  # when the suite's run began


class Recordings(Protocol):
    """Recordings to replay. The methods are thread-safe, and never raise."""

    def with_key(self, owner: Owner, key: str) -> list[Recording]:
        """Return the owner's recordings of a request, or if it has none, those of others in its file."""

    def last_request(self, owner: Owner, caller: str, branch: str, number: int) -> tuple[str, bytes] | None:
        """Return the key and the JSON of the latest request that had this place among the owner's calls."""

    def add(self, recording: Recording) -> None: ...
