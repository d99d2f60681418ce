"""Identifies an output, so that a label finds it in any run, and says what people and the scorer made of it."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec.structs import replace

from evaltui.core.media import hide_media, split_media
from evaltui.core.secrets import redact_json
from evaltui.core.values import to_data, to_text
from evaltui.results.plan_records import ScorerInfo
from evaltui.results.records import ItemResult, LabelledOutput, ScorerResult
from evaltui.results.suite_state import SuiteState

_encode = msgspec.json.Encoder(order="deterministic").encode


def fingerprint(value: Any) -> str:
    """Hash a value with its keys masked, as they are in a run's records."""
    return blake2b(redact_json(_encode(to_data(value))), digest_size=8).hexdigest()


def output_digest(given: Any, answer: str, messages: Iterable[Mapping[str, Any]], output: Any = None) -> str:
    """Hash what a person judges. Times, ids of calls and the system prompt play no part."""
    said = [
        (
            message.get("role"),
            message.get("content", ""),
            [
                [call.get(name) for name in ("name", "args", "result", "error")]
                for call in message.get("tool_calls", ())
            ],
        )
        for message in messages
        if message.get("role") != "system"
    ]
    media = [attachment.digest for attachment in split_media(to_text(output))[1]]  # the answer has only placeholders
    return fingerprint([to_text(given).strip(), hide_media(answer).strip(), said, *media])


def input_of(item: ItemResult) -> Any:
    """An item's input, or for a case without one, what the user said first."""
    if item.input is not None:
        return item.input
    return next((message.get("content", "") for message in item.messages if message.get("role") == "user"), "")


def item_digest(item: ItemResult) -> str:
    return output_digest(input_of(item), item.answer, item.messages, item.output)


def judge_passes(info: ScorerInfo, result: ScorerResult | None) -> bool | None:
    """Whether the score is within the scorer's bounds, or else in the better half of its scale. None without one."""
    if result is None or result.score is None or result.raised:
        return None
    if info.bounds is not None:
        return info.bounds.hold(result.score)
    return result.score >= info.scale / 2 if info.higher_is_better else result.score <= info.scale / 2


def people_pass(output: LabelledOutput) -> bool | None:
    """The majority's label, or None for a tie."""
    balance = sum(1 if label.acceptable else -1 for label in output.labels)
    return balance > 0 if balance else None


def is_conflict(output: LabelledOutput) -> bool:
    return len({label.acceptable for label in output.labels}) > 1


def is_held_out(case_id: str) -> bool:
    """Half of the cases are held out, by their ids, so that trials and variants of a case stay together."""
    return blake2b(case_id.encode(errors="replace"), digest_size=1, person=b"held out").digest()[0] % 2 == 1


def with_results_of_items(suite: SuiteState, outputs: Iterable[LabelledOutput]) -> list[LabelledOutput]:
    """Give each output that the run itself produced and scored that result, so that the two never differ."""
    outputs = list(outputs)
    cases, results = {output.case for output in outputs}, dict[tuple[str, str, str], ScorerResult]()
    for item in suite.finished_items() if cases else ():
        if item.id in cases:
            digest = item_digest(item)
            for scorer_id, result in item.results.items():
                if result.score is not None and not result.raised:
                    results.setdefault((scorer_id, item.id, digest), result)
    return [replace(output, result=results.get(output.key, output.result)) for output in outputs]
