"""Once items run, evaltui imports no module but its own.

The user's threads share `sys.modules`, and an SDK that finds a module there half imported fails.
"""

import pytest

SUITE = """
import sys, threading
from evaltui import *
from evaltui import checks, scorers

{setup}

class Recorder:
    def find_spec(self, name, path=None, target=None):
        items_run = started or any(thread.name == "evaltui-supervisor" for thread in threading.enumerate())
        if items_run and name.partition(".")[0] != "evaltui":
            frame = sys._getframe(1)
            while frame.f_back and not frame.f_globals["__name__"].startswith("evaltui."):
                frame = frame.f_back
            log.write(f"{{frame.f_globals['__name__']}} imports {{name}}\\n")

started = []
log = open({log!r}, "w", buffering=1)
sys.meta_path.insert(0, Recorder())
"""
TARGET = """
def target(question):
    started.append(True)
    return {output}
"""
CALL = '{"id": "1", "type": "function", "function": {"name": "find", "arguments": "{}"}}'
TRANSCRIPT = f"""[
    {{"role": "assistant", "tool_calls": [{CALL}]}},
    {{"role": "tool", "tool_call_id": "1", "content": "{{'error': 'none'}}"}},
    {{"role": "assistant", "content": "Paris"}},
]"""
SCENARIOS = {
    "text": (
        '"Running to Paris is 12 km"',
        "scorers=[scorers.completeness(), scorers.content_similarity(), scorers.keyword_coverage(), scorers.tone(),"
        " scorers.textual_difference(), scorers.numeric_closeness(), scorers.exact_match(), checks.includes('é'),"
        " checks.matches('P')]",
    ),
    "json": (
        """'{"at": "yesterday"}'""",
        "scorers=[scorers.valid_json({'properties': {'at': {'format': 'date-time'}}}), scorers.field_match()]",
    ),
    "tools": (TRANSCRIPT, "scorers=[checks.called_tool('fnd'), checks.did_not_call('wipe'), checks.no_tool_errors()]"),
    "raises": ("1 / 0", "scorers=[checks.includes('a')]"),
    "run id": ("'a'", "scorers=[create_scorer('id').generate_score(lambda ctx: len(str(ctx.run.run_id)) > 0)]"),
    "timeout": ("threading.Event().wait(5)", "timeout=0.05, scorers=[checks.includes('a')]"),
    "async step": ("'a'", "scorers=[create_scorer('async').generate_score(score)]"),
    "judge": ("'a'", "scorers=[scorers.judge('Right?', model=judge), scorers.toxicity(model=judge)]"),
    "judged step": ("'a'", "scorers=[create_scorer('p', judge=judge).generate_score(Prompt(create_prompt=str))]"),
}
PARTS = """
async def score(value):
    started.append(True)
    return 1

judge = Judge("openai/m", "Rate it.", base_url="{url}", api_key="none")
"""
DATA = "[Case(input='Where?', ground_truth={'at': 'Paris 12'}, metadata={'tags': {'a'}})]"


def imports_during_items(project, server, source):
    log = project.outside / "imports.log"
    project.write("a_suite.py", SUITE.format(setup=PARTS.format(url=server.url) + source, log=str(log)))
    finished = project.run()
    assert finished.suite["items"], finished.text
    return log.read_text().splitlines()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scoring_imports_nothing_shared(project, server, name):
    output, arguments = SCENARIOS[name]
    source = TARGET.format(output=output) + f"suite = Suite(data={DATA}, target=target, {arguments})"
    assert imports_during_items(project, server, source) == []


@pytest.mark.parametrize(
    "target", ["score", "Agent('openai/m', 'Help.', base_url='{url}', api_key='none')", "HttpTarget('{url}')"]
)
def test_a_target_imports_nothing_shared(project, server, target):
    source = f"suite = Suite(data={DATA}, target={target.format(url=server.url)}, scorers=[checks.includes('a')])"
    assert imports_during_items(project, server, source) == []
