"""What each kind of save costs, for a suite of three items with two judge scorers."""

import pytest

from tests.support.reruns import target_calls

AGENT = """
from pathlib import Path
from util import tidy

HERE = Path(__file__).parent
GREETING = (HERE / "greeting.txt").read_text()
MARK = "!"

def answer(name):
    ending = (HERE / "ending.txt").read_text()
    return tidy(f"{GREETING} {name}{MARK if name == 'ann' else ''} {ending}")
"""
SCORERS = """
import re
from pathlib import Path
from evaltui import Judge, Prompt, create_scorer

RUBRIC = Path(__file__).with_name("rubric.txt").read_text()

def has_words(ctx):
    return len(re.findall(r"\\w+", ctx.run.output_text)) > 1

wordy = create_scorer("wordy").generate_score(has_words)
polite = create_scorer("polite", judge=Judge("openai/m", RUBRIC)).generate_score(
    Prompt(create_prompt=lambda ctx: Path("question.txt").read_text() + ctx.run.output_text)
)
"""
SUITE = """
from pydantic import BaseModel
from evaltui import Judge, Prompt, Suite, Threshold, checks, create_scorer, load_cases
from my_scorers import polite, wordy
AGENT

class Tone(BaseModel):
    score: float

tone = (
    create_scorer("tone", judge=Judge("openai/m", "Rate the tone."))
    .analyze(Prompt(output_schema=Tone, create_prompt=lambda ctx: "Tone of: " + ctx.run.output_text))
    .generate_score(lambda ctx: ctx.results.analyze_step_result.score)
)
INLINE = [{"input": "ann"}]
CASES = INLINE + load_cases("cases.jsonl")

suite = Suite(
    data=CASES,
    target=answer,
    gates=[wordy],
    scorers=[Threshold(tone, min=0.7), polite],
)
"""
FACTORY = """
def starting_with(letter):
    import re
    from evaltui import create_scorer as create
    pattern = re.compile(letter)
    return create(letter).generate_score(lambda ctx: bool(pattern.match(ctx.run.output_text)))
spare = starting_with("H")
"""
SUITE_FILE, AGENT_FILE = "main_suite.py", None

# file, old text, new text, target calls, live judge calls
SAVES = [
    (SUITE_FILE, "suite = Suite(", "# a comment\n\nsuite = Suite(  ", 0, 0),
    (AGENT_FILE, 'MARK = "!"', "MARK = (\n    '!'  # reformatted\n)", 0, 0),
    (SUITE_FILE, "min=0.7", "min=0.8", 0, 0),
    (SUITE_FILE, "gates=[wordy]", 'gates=[wordy, checks.includes("n")]', 0, 0),
    (SUITE_FILE, '    gates=[wordy, checks.includes("n")],\n', "", 0, 0),
    (SUITE_FILE, "step_result.score", "step_result.score / 2", 0, 0),
    ("my_scorers.py", "> 1", "> 2", 0, 0),
    ("my_scorers.py", "import re", "import math, re", 0, 0),
    (SUITE_FILE, "class Tone", 'draft = create_scorer("draft").generate_score(lambda ctx: 1)\nclass Tone', 0, 0),
    (SUITE_FILE, "Tone of: ", "The tone of: ", 0, 3),
    (SUITE_FILE, "suite = Suite(", FACTORY + "suite = Suite(", 0, 0),
    ("rubric.txt", "Be", "Do be", 0, 3),
    ("question.txt", "Polite", "Very polite", 3, 3),  # read as it scores, so the target may have written it
    (SUITE_FILE, '{"input": "ann"}', '{"input": "ann", "ground_truth": "x"}', 0, 0),
    (SUITE_FILE, "INLINE = [", 'INLINE = [{"input": "dee"}, ', 1, 2),
    (SUITE_FILE, '{"input": "dee"}, ', "", 0, 0),
    ("cases.jsonl", '"cy"', '"cyd"', 1, 2),
    (AGENT_FILE, "'!'", "'?'", 3, 2),
    ("util.py", "strip()", "strip().lstrip()", 3, 0),
    ("deep.py", '"."', '";"', 3, 6),
    ("greeting.txt", "Hello", "Howdy", 3, 6),
    ("ending.txt", "bye", "ciao", 3, 6),
    (SUITE_FILE, "min=0.8", "min=0.1", 0, 0),
    ("ending.txt", "ciao", "later", 3, 6),
]


@pytest.mark.parametrize("agent_file", ["agent.py", SUITE_FILE])
def test_each_save_pays_only_for_what_it_affects(project, server, agent_file):
    project.write("agent.py", AGENT)
    project.write(SUITE_FILE, SUITE.replace("AGENT", AGENT if agent_file == SUITE_FILE else "from agent import answer"))
    project.write("my_scorers.py", SCORERS)
    project.write("util.py", "import deep\ndef tidy(text):\n    return text.strip() + deep.STOP")
    project.write("deep.py", 'STOP = "."')
    project.write("cases.jsonl", '{"input": "bob"}\n{"input": "cy"}\n')
    for name, text in {"greeting": "Hello", "ending": "bye", "rubric": "Be fair.", "question": "Polite? "}.items():
        project.write(f"{name}.txt", text)
    with project.watch() as watching:
        assert (target_calls(watching.next()), len(server.requests)) == (3, 6)
        for file, old, new, *expected in SAVES:
            before = len(server.requests)
            project.edit(file or agent_file, old, new)
            finished = watching.next()
            assert finished.suite["complete"], finished.text
            assert f"{file or agent_file} changed" in finished.text
            assert [target_calls(finished), len(server.requests) - before] == expected, (new, finished.text)


def test_a_suite_that_builds_an_openai_client_reuses_its_outputs(project, server):
    project.write(
        "sdk_suite.py",
        """
        from openai import OpenAI
        from evaltui import Suite, Threshold, checks

        client = OpenAI()

        def answer(text):
            return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

        suite = Suite(data=[{"input": "a"}], target=answer, scorers=[Threshold(checks.includes("score"), min=0.1)])
        """,
    )
    with project.watch() as watching:
        assert watching.next().report["verdict"] == "passed"
        for old, new in (("0.1", "0.2"), ("0.2", "0.3")):
            project.edit("sdk_suite.py", old, new)
            assert watching.next().report["verdict"] == "passed"
    project.environment["UNRELATED"] = "1"
    assert project.run("--resume").code == 0
    assert len(server.requests) == 1
