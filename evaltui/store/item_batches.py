"""Stores a suite's items in the history, without storing again the parts that an earlier run has.

Each item is cut into three parts: its case and output, its trace, and its scorers' results. Parts that are new are
compressed together as a pack. A batch then holds where each part is, and what differs in every run, such as times.
"""

import zlib
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.core.lazy import lazy_pattern
from evaltui.results.plan_records import SuitePlan
from evaltui.results.records import ItemResult, ScorerResult
from evaltui.store.database import Database

_DURATION = lazy_pattern(rb'duration_ms":([\d.]+)')
_HOLE = b"\0"  # where a duration was; JSON never has this byte, nor a line break
_DIGEST_SIZE = 16
_PLACES = 2**24  # a part's address is its pack's id times this, plus its place in the pack
_TINY = 64  # characters of an output that takes no more room than its digest and address would
_SHORT = 500
_EARLIER_RESULTS = 3  # whose parts are shared, so that an undo is free and a long history is not read

_Answer = tuple[Any, Any, Any, Any, str | None]
_Trace = tuple[tuple[dict[str, Any], ...], tuple[dict[str, Any], ...], list[tuple[Any, Any]]]
_Parts = tuple[_Answer, _Trace | None, dict[str, ScorerResult]]


class _Batch(msgspec.Struct, array_like=True):
    indexes: Sequence[int]
    remainders: list[ItemResult]
    addresses: list[int]
    durations: str


class BatchWriter:
    """Writes the items of one result. It borrows the packs of earlier results, which keeps them from being pruned."""

    def __init__(self, database: Database, result_id: int, plan: SuitePlan) -> None:
        self._database, self._result_id = database, result_id
        self._is_judged = any(info.judge_steps for info in plan.scorers)
        self._used: set[int] = set()
        self._addresses: dict[bytes, int] = {}
        database.execute(
            """
            WITH earlier AS (SELECT id FROM results WHERE suite = ? AND id < ? ORDER BY id DESC LIMIT ?)
            INSERT INTO borrowed SELECT id, pack FROM results, (
                SELECT id AS pack FROM packs WHERE result IN earlier
                UNION SELECT pack FROM borrowed WHERE result IN earlier
            ) WHERE id = ?
            """,
            plan.name,
            result_id,
            _EARLIER_RESULTS,
            result_id,
        )
        query = "SELECT id, digests FROM packs WHERE id IN (SELECT pack FROM borrowed WHERE result = ?)"
        self._borrowed = set()
        for pack, digests in database.read(query, result_id):
            self._borrowed.add(pack)
            self._note(pack, [digests[at : at + _DIGEST_SIZE] for at in range(0, len(digests), _DIGEST_SIZE)])

    def batch(self, indexes: Sequence[int], items: Sequence[ItemResult]) -> tuple[bytes, bool] | None:
        """Store the items' new parts. Return their batch and whether it has any, or None if writing failed."""
        if not self._is_judged and all(
            _is_shorter(item, _TINY) and not (item.spans or item.messages) for item in items
        ):
            return zlib.compress(msgspec.json.encode((indexes, items)), 1), False
        # Results are worth sharing where they may repeat much of the output, as a judge's prompt does.
        split = [_split(item, with_results=self._is_judged or not _is_shorter(item, _SHORT)) for item in items]
        lines = msgspec.json.Encoder().encode_lines([part for _, parts in split for part in parts])
        pieces = _DURATION.split(lines)
        parts = _HOLE.join(pieces[::2]).split(b"\n")[:-1]
        digests = {part: sha256(part).digest()[:_DIGEST_SIZE] for part in dict.fromkeys(parts)}
        if new := {digest: part for part, digest in digests.items() if digest not in self._addresses}:
            pack = self._database.execute(
                "INSERT INTO packs (result, digests, parts) VALUES ((SELECT id FROM results WHERE id = ?), ?, ?)",
                self._result_id,
                b"".join(new),
                zlib.compress(b"\n".join(new.values()), 1),
            )
            if pack is None:
                return None
            self._note(pack, list(new))
        addresses = [self._addresses[digests[part]] for part in parts]
        self._used.update([address // _PLACES for address in addresses])
        batch = _Batch(indexes, [remainder for remainder, _ in split], addresses, b" ".join(pieces[1::2]).decode())
        return zlib.compress(msgspec.json.encode(batch), 1), True

    def close(self) -> None:
        """Give back the borrowed packs that no item needed."""
        if unused := [(self._result_id, pack) for pack in self._borrowed - self._used]:
            self._database.write(("DELETE FROM borrowed WHERE result = ? AND pack = ?", unused))

    def _note(self, pack: int, digests: list[bytes]) -> None:
        self._addresses.update(zip(digests, range(pack * _PLACES, (pack + 1) * _PLACES), strict=False))


def read_items(database: Database, result_id: int) -> Iterator[tuple[int, ItemResult]]:
    """Yield a result's items with their indexes. Raises `IndexError` if a pack is missing."""
    packs: dict[int, list[bytes]] = {}

    def part_at(address: int) -> bytes:
        pack, place = divmod(address, _PLACES)
        if pack not in packs:
            packs[pack] = zlib.decompress(database.read("SELECT parts FROM packs WHERE id = ?", pack)[0][0]).split(
                b"\n"
            )
        return packs[pack][place]

    for data, packed in database.read("SELECT items, packed FROM batches WHERE result = ? ORDER BY rowid", result_id):
        if not packed:  # tiny items, and all those of version 0.1, are stored whole
            indexes, items = msgspec.json.decode(zlib.decompress(data), type=tuple[list[int], list[ItemResult]])
            yield from zip(indexes, items, strict=True)
            continue
        batch = msgspec.json.decode(zlib.decompress(data), type=_Batch)
        parts = map(part_at, batch.addresses)
        text = b"[[" + b"],[".join(map(b",".join, zip(parts, parts, parts, strict=True))) + b"]]"
        template = text.replace(b"%", b"%%").replace(_HOLE, b'duration_ms":%b')
        decoded = msgspec.json.decode(template % tuple(batch.durations.encode().split()), type=list[_Parts])
        yield from zip(batch.indexes, map(_whole, batch.remainders, decoded), strict=True)


def _is_shorter(item: ItemResult, characters: int) -> bool:
    return item.output is None or (type(item.output) is str and len(item.output) < characters)


def _split(item: ItemResult, *, with_results: bool) -> tuple[ItemResult, _Parts]:
    """The item without its parts, and those parts."""
    answer = item.input, item.ground_truth, item.context, item.output, item.output_text
    kept, shared = ({}, item.results) if with_results else (item.results, {})
    remainder = replace(item, input=None, ground_truth=None, context=None, output=None, output_text=None, results=kept)
    if not (item.spans or item.messages or item.trajectory):
        return remainder, (answer, None, shared)
    trace = item.messages, item.trajectory, [(span.input, span.output) for span in item.spans]
    spans = tuple(replace(span, input=None, output=None) for span in item.spans)
    return replace(remainder, messages=(), trajectory=(), spans=spans), (answer, trace, shared)


def _whole(remainder: ItemResult, parts: _Parts) -> ItemResult:
    (input, truth, context, output, text), trace, results = parts
    results = results or remainder.results
    item = replace(
        remainder, input=input, ground_truth=truth, context=context, output=output, output_text=text, results=results
    )
    if trace is None:
        return item
    messages, trajectory, bodies = trace
    spans = tuple(replace(span, input=body[0], output=body[1]) for span, body in zip(item.spans, bodies, strict=True))
    return replace(item, messages=messages, trajectory=trajectory, spans=spans)
