import json

import pytest

from tests.support.project import Project
from tests.support.stand_in import StandIn

SUITE = """
    from evaltui import Case, Judge, Suite, Threshold, metrics, scorers

    def answer(question):
        with open("../calls", "a") as calls:
            calls.write("x")
        return f"{{'kind' if int(question) % 3 else 'rude'}} reply {{question}}"

    tone = scorers.judge("Is polite", model=Judge("openai/small", "Judge.", base_url={url!r}, retries=0), id="tone")
    suite = Suite(name="desk", data=[Case(str(n), id=f"c{{n}}") for n in range({cases})], target=answer, {arguments})
"""


def verdict_of(request):
    """Passes what is kind. The model "lax" passes all, and so does any model that is asked to be lenient."""
    passes = "kind" in request.prompt or request.model == "lax" or "lenient" in request.prompt
    return "no JSON" if "garble" in request.prompt else {"reason": "It reads so.", "verdict": "yes" if passes else "no"}


class Desk(Project):
    def suite(self, arguments="scorers=[tone]", cases=6):
        self.write("desk_suite.py", SUITE.format(url=self.server.url, arguments=arguments, cases=cases))

    def label(self, rows, name="desk.labels.jsonl"):
        self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    @property
    def target_calls(self):
        calls = self.outside / "calls"
        return len(calls.read_text()) if calls.exists() else 0


@pytest.fixture
def desk(tmp_path):
    with StandIn(verdict_of) as server:
        project = Desk(tmp_path)
        project.server = server
        project.suite()
        yield project


@pytest.fixture
def rows():
    """TP 36, FN 4, FP 3 and TN 7."""
    cells = [("kind", True)] * 36 + [("rude", True)] * 4 + [("kind", False)] * 3 + [("rude", False)] * 7
    return [{"input": f"q{n}", "output": f"{word} {n}", "label": label} for n, (word, label) in enumerate(cells)]
