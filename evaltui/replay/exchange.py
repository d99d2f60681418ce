"""A model request and its reply in a form that no HTTP library owns, and the handler that the hooks consult."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from msgspec import Struct

from evaltui.core.errors import ModelError
from evaltui.results.records import Usage

if TYPE_CHECKING:
    from evaltui.context.call import CallContext


ProtocolName = Literal[
    "openai-chat",
    "openai-completions",
    "openai-responses",
    "openai-embeddings",
    "anthropic",
    "gemini",
    "gemini-embeddings",
    "bedrock-converse",
    "bedrock-invoke",
    "ollama-chat",
    "ollama-generate",
    "ollama-embeddings",
]


class SeenRequest(Struct, frozen=True):
    """A POST that has a model API's path and shape. It holds no key."""

    protocol: ProtocolName
    url: str  # with no user name, password or query, apart from `alt` and `api-version`
    model: str
    body: dict[str, Any]  # shared with the trace, so it must not be changed
    headers: dict[str, str] = {}  # only those that change a reply, such as anthropic-beta
    read_timeout: float | None = None  # the seconds of silence after which its client gives up


class RecordedReply(Struct, frozen=True, omit_defaults=True):
    """A valid reply, as decompressed text. It has either a `body` or, if it was streamed, `events`."""

    status: int
    headers: dict[str, str]  # the content type, and those that tell tokens or cost
    duration_ms: float  # from sending the request to the end of the reply
    body: str = ""
    events: tuple[tuple[float, str], ...] = ()  # those that came together, with the milliseconds since the request
    headers_ms: float = 0.0  # when the headers came
    is_partial: bool = False  # a stream that its reader left before the end

    @property
    def longest_silence_ms(self) -> float:
        times = [0.0, *(at_ms for at_ms, _ in self.events), self.duration_ms]
        return max(later - earlier for earlier, later in pairwise(times))


class Ticket:
    """A handler's answer to one request. With a `reply` the request is not sent.

    Otherwise `completed` or `failed` is called, once. That may be on any thread or event loop, so it must be quick.
    """

    reply: RecordedReply | None = None
    note: str | None = None  # for the span, such as why the request could not be replayed
    start_ms: float | None = None  # for the span, counting the time that earlier replays have skipped

    def deliver(self, elapsed_ms: float) -> None:
        """Move a replay on to the event that was recorded at this time. It may wait."""

    async def deliver_async(self, elapsed_ms: float) -> None:
        self.deliver(elapsed_ms)

    def read_past_end(self) -> NoReturn:
        """The user's code wants more of a partial reply than was recorded."""
        raise ModelError("The recorded stream ends here.")

    def set_aside(self, partial: RecordedReply) -> None:
        """The user's code has gone on to another request, and may never read or close this stream. It has not ended."""

    def completed(self, reply: RecordedReply, usage: Usage | None) -> None:
        """The reply is fit to replay. The user's code has not yet seen its end."""

    def failed(self, problem: str, usage: Usage | None) -> None:
        """The request got no reply, an error, a reply that no model would give, or a stream that was cut short."""


class Handler:
    """Decides on each model request before it is sent. This one lets them all through.

    `caller` is the target call or scorer that makes the request, or None while a file loads or if that is in doubt.
    Both methods may wait. An `Exception` refuses the request: the SDK gets its text as HTTP 400, which none retries.
    """

    def begin(self, request: SeenRequest, caller: CallContext | None) -> Ticket:
        return Ticket()

    async def begin_async(self, request: SeenRequest, caller: CallContext | None) -> Ticket:
        return self.begin(request, caller)
