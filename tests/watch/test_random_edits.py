"""After each of many edits in a random order, the watched result is that of a fresh run, or is marked stale."""

import random

import pytest

from tests.support.project import Project
from tests.support.reruns import is_stale, outcome, target_calls

GENERATED = {
    "gen_suite.py": """
        from evaltui import Suite, Threshold, create_scorer, load_cases
        import agent, grading
        from settings import TABLE

        TABLE["suite"] = <0>
        SPARE = <1>
        own = create_scorer("own").generate_score(lambda ctx: (sum(ctx.run.output) + <2>) % 10 / 10)
        cases = load_cases("cases.jsonl")
        cases.append({"input": <3>})
        def target(number):
            return [*agent.answer(number), <4>]
        tracked = grading.graded
        suite = Suite(data=cases + grading.seed(<5>), target=target, scorers=[Threshold(own, min=0.<6>), tracked])
    """,
    "agent.py": """
        import functools, os
        from pathlib import Path
        import settings
        from helpers import Model, adder, scaled

        AT_IMPORT = int(Path("import.txt").read_text())
        add = adder(<7>)

        @functools.lru_cache
        def cached():
            return int(Path("cached.txt").read_text())

        @scaled(<8>)
        def base(number, offset=<9>):
            return number + offset

        def answer(number):
            from lazy import late
            parts = [base(number), add(1), Model().size(), AT_IMPORT, cached(), late(), int(os.environ["KNOB"])]
            return [*parts, int(Path("call.txt").read_text()), *settings.TABLE.values(), *settings.SEEDS]
    """,
    "helpers.py": """
        def adder(amount):
            return lambda number: number + amount + <10>
        def scaled(factor):
            def decorate(function):
                return lambda *args: function(*args) * factor + <11>
            return decorate
        class Base:
            width = <12>
        class Model(Base):
            def size(self):
                return self.width + self.depth + <13>
        Model.depth = <14>
        def only_for_scorers():
            return <15>
    """,
    "settings.py": """
        TABLE = {'own': <16>}
        SEEDS = []
        for n in range(2):
            TABLE[n] = <17>
        LATE = <18>
        WEIGHT = <19>
    """,
    "lazy.py": "from settings import LATE\ndef late():\n    return LATE + <20>",
    "grading.py": """
        import os
        from evaltui import create_scorer
        from helpers import only_for_scorers
        from settings import SEEDS, WEIGHT

        os.environ["KNOB"] = "<21>"
        def seed(number):
            SEEDS.append(number + <22>)
            return []
        def grade(ctx):
            return (only_for_scorers() + WEIGHT + int(open("rubric.txt").read()) + <23>) % 10 / 10
        graded = create_scorer("graded").generate_score(grade)
    """,
    "cases.jsonl": '{"id": "a", "input": <24>}\n{"id": "b", "input": 0, "ground_truth": <25>}',
    "import.txt": "<26>",
    "cached.txt": "<27>",
    "call.txt": "<28>",
    "rubric.txt": "<29>",
}

APART = {
    "gen_suite.py": """
        from evaltui import Suite, Threshold, load_cases
        from agent import answer
        from grading import graded, judged
        # <0>
        suite = Suite(data=load_cases("cases.jsonl"), target=answer, scorers=[Threshold(graded, min=0.<1>), judged])
    """,
    "agent.py": """
        import json, os
        from pathlib import Path
        import httpx
        from settings import SHARED
        client, TABLE = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"]), {"offset": <2>}
        def answer(number):  # <3>
            from lazy import late
            messages = [{"role": "user", "content": f"{number} <4>"}]
            reply = client.post("/chat/completions", json={"model": "m", "messages": messages})
            return [number, TABLE["offset"], SHARED, late(), int(Path("call.txt").read_text()), reply.status_code, <5>]
    """,
    "lazy.py": "from settings import LATE\ndef late():\n    return LATE + <6>",
    "settings.py": "SHARED = <7>\nLATE = <8>\nWEIGHT = <9>",
    "grading.py": """
        from pathlib import Path
        from evaltui import Judge, Prompt, create_scorer, scorer
        from settings import SHARED, WEIGHT
        RUBRIC = Path("rubric.txt").read_text()
        @scorer
        def graded(run):
            return (sum(run.output) + SHARED + WEIGHT + <10>) % 10 / 10
        judged = create_scorer("judged", judge=Judge("openai/m", RUBRIC)).generate_score(
            Prompt(create_prompt=lambda ctx: ctx.run.output_text)
        )
    """,
    "cases.jsonl": '{"id": "a", "input": 1}\n{"id": "b", "input": 0, "ground_truth": <11>}',
    "call.txt": "<12>",
    "rubric.txt": "Is it <13>?",
}
SIDE_EFFECTS = {
    "dict_suite.py": """
        from evaltui import Suite, create_scorer
        ROWS = {n: 0 for n in range(200)}  # <0>
        def answer(n):
            ROWS[n] = <1>
            return "done"
        left = create_scorer("left").generate_score(lambda ctx: (ROWS[ctx.run.input] + <2>) % 10 / 10)
        suite = Suite(data=[{"input": 100}], target=answer, scorers=[left])
    """,
    "folder_suite.py": """
        import pathlib, tempfile
        from evaltui import Suite, create_scorer
        from places import OUT
        def answer(name):  # <3>
            (OUT / name).write_text("x" * <4>)
            return "done"
        size = create_scorer("size").generate_score(lambda ctx: sum(f.stat().st_size for f in OUT.iterdir()) / 1<5>)
        suite = Suite(data=[{"input": "a"}], target=answer, scorers=[size])
    """,
    "places.py": "import pathlib, tempfile\nOUT = pathlib.Path(tempfile.mkdtemp(dir='..'))",
    "memory_suite.py": """
        from evaltui import Suite, checks
        class Memory:
            def __init__(self):
                self.said = []
        memory = Memory()
        def answer(n):
            memory.said.append(n)
            return str(memory.said)
        suite = Suite(data=[{"input": <6>}, {"input": 0}], target=answer, scorers=[checks.includes("1")], concurrency=1)
    """,
}
UNSEEN_READS = {
    "native_suite.py": """
        import ctypes, os
        from evaltui import Suite, checks
        libc = ctypes.CDLL("libc.so.6" if os.uname().sysname == "Linux" else "libc.dylib")
        def read(path):
            with open(libc.open(path.encode(), 0)) as file:
                return file.read()
        def answer(name):  # <0>
            return read("kb.csv") + read(os.path.join("index", name)) + read(name + ".dat")
        suite = Suite(data=[{"input": "a"}], target=answer, scorers=[checks.includes("1")])
    """,
    "kb.csv": "<1>",
    "index/a": "<2>",
    "a.dat": "<3>",
    "child_suite.py": """
        import subprocess, sys
        from evaltui import Suite, checks
        run = lambda _: subprocess.check_output([sys.executable, "-SB", "bin/main.py"], text=True)  # <4>
        suite = Suite(data=[{"input": "a"}], target=run, scorers=[checks.includes("1")], depends_on=["*.evaltui.txt"])
    """,
    "bin/main.py": "import helper\nprint(<5>, helper.N, open('.hidden').read(), open('my.evaltui.txt').read())",
    "bin/helper.py": "N = <6>",
    ".hidden": "<7>",
    "my.evaltui.txt": "<8>",
}
# The files, the edits that must not run the target, and those that may leave the result stale.
PROJECTS = {
    "entangled": (GENERATED, set(), set()),
    "apart": (APART, {0, 1, 3, 9, 10, 11, 13}, set()),
    "side effects": (SIDE_EFFECTS, set(), set()),
    "unseen reads": (UNSEEN_READS, set(), set(range(9))),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_after_each_edit_the_watched_result_is_a_fresh_one_or_stale(project, server, tmp_path, name):
    files, rescored, may_go_stale = PROJECTS[name]
    chance, values = random.Random(7), {n: 1 for n in range(30) if any(f"<{n}>" in text for text in files.values())}
    (tmp_path / "fresh").mkdir()
    fresh = Project(tmp_path / "fresh", server.environment)

    def save(names):
        for file in names:
            text = files[file]
            for slot, value in values.items():
                text = text.replace(f"<{slot}>", str(value))
            fresh.write(file, text)
            project.write(file, text)

    save(files)
    with project.watch() as watching:
        first = watching.next()
        assert all(suite["complete"] for suite in first.report["suites"]), first.text
        for slot in chance.sample(list(values), len(values)):
            values[slot] = chance.randint(2, 9)
            save(file for file, text in files.items() if f"<{slot}>" in text)
            watched = watching.next()
            for suite, seen, true in zip(watched.report["suites"], outcome(watched), outcome(fresh.run()), strict=True):
                assert seen == true or (is_stale(suite) and slot in may_go_stale), (slot, watched.text)
            if rescored:
                assert (target_calls(watched) == 0) == (slot in rescored), (slot, watched.text)
