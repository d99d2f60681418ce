"""Times the scorers, for docs/reference/scorers.md: `python -m tests.scorers.timings`."""

import json
import random
from time import process_time

from evaltui import Message, Run, ScorerRunError, ToolCall, scorers

SIZES = {"10 KB": 10_000, "100 KB": 100_000, "1 MB": 1_000_000}
TEXT_SCORERS = ["content_similarity", "textual_difference", "keyword_coverage", "completeness", "tone", "exact_match"]
RECORD = {"type": "object", "properties": {"title": {"type": "string"}, "n": {"type": "integer"}}}

chance = random.Random(1)
COMMON = ["the", "of", "and", "is", "not", "good", "bad", "here."] * 2_000
WORDS = COMMON + ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(3, 10))) for _ in range(24_000)]


def text(size):
    return " ".join(chance.choices(WORDS, k=size // 3))[:size]


def workloads(size):
    def records():
        return {f"k{n}": {"title": text(20), "n": n} for n in range(size // 50)}

    for name in TEXT_SCORERS:
        yield name, {}, {"output": text(size), "ground_truth": text(size)}
    yield "numeric_closeness", {}, {"output": text(size) + " 5", "ground_truth": 4}
    yield "valid_json", {"schema": {"additionalProperties": RECORD}}, {"output": json.dumps(records())}
    yield "field_match", {}, {"output": records(), "ground_truth": records()}
    calls = tuple(ToolCall(chance.choice("abcdefgh"), {"q": text(40)}, text(40)) for _ in range(size // 100))
    steps = [{"name": call.name, "tool_args": call.args} for call in chance.sample(calls, len(calls))]
    fields = {"output": [Message("assistant", "Done.", calls)], "expected_trajectory": steps}
    yield "tool_call_accuracy", {"expected_tool": "a"}, fields
    yield "trajectory_accuracy", {}, fields
    yield "trajectory", {"defaults": {"ordering": "unordered", "max_steps": 5, "blacklisted_tools": ["z"]}}, fields


def milliseconds(scorer, fields):
    started = process_time()
    assert scorer.run_sync(Run(**fields)).score is not None
    return (process_time() - started) * 1000


def main():
    table = {}
    for size in SIZES.values():
        for name, options, fields in workloads(size):
            scorer = getattr(scorers, name)(**options)
            try:
                cell = f"{min(milliseconds(scorer, fields) for _ in range(3)):.1f}"
            except ScorerRunError:
                cell = "refused"
            table.setdefault(name, []).append(cell)
    print(f"| Scorer | {' | '.join(SIZES)} |\n|---|{'--:|' * len(SIZES)}")
    for name, cells in table.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
