"""Scorers and cases as people write them. An edit of OLD cannot reach the target, and so calls it for no old case."""

import importlib.util
import re

import pytest

from tests.support.project import Project
from tests.support.reruns import before_and_after, suite_text, target_calls
from tests.support.stand_in import Reply, StandIn

ANSWER = "answer = lambda text: text\n"


def cases(body, data="CASES", **files):
    return {"x_suite.py": suite_text(ANSWER + body, data=data), **{k.replace("_", "."): v for k, v in files.items()}}


def scorers(text, agent=ANSWER, **files):
    return {
        "x_suite.py": suite_text("from agent import answer\nfrom grading import s", scorers="[s]"),
        "grading.py": f"from pathlib import Path\nfrom evaltui import *\nHERE = Path(__file__).parent\n{text}",
        "agent.py": agent,
        **{name.replace("_", "."): content for name, content in files.items()},
    }


def judged(head, instructions, **options):
    judge = f"Judge('openai/m', {instructions})"
    prompt = "Prompt(create_prompt=lambda ctx: ctx.run.output_text)"
    return scorers(f"{head}\ns = create_scorer('s', judge={judge}).generate_score({prompt})", **options)


def framework(agent):
    return scorers("s = checks.includes('OLD')", agent)


FOLDERS = {
    "file_handle_name_used_twice": {
        "x_suite.py": suite_text(
            "with open(HERE / 'p.txt') as f:\n    P = f.read()\n"
            "with open(HERE / 'c.json') as f:\n    CASES = json.load(f)\nanswer = lambda text: P",
            data="CASES",
        ),
        "p.txt": "p",
        "c.json": '[{"input": "a"}, {"input": "OLD"}]',
    },
    "case_builder_that_logs": cases(
        "log = logging.getLogger(__name__)\n"
        "def build():\n    rows = []\n    for line in (HERE / 'c.jsonl').read_text().splitlines():\n"
        "        row = json.loads(line)\n        row['input'] = row.pop('q')\n        rows.append(row)\n"
        "    log.info('%d cases', len(rows))\n    return rows",
        "build()",
        c_jsonl='{"q": "a"}\n{"q": "OLD"}',
    ),
    "csv_reader": cases(
        "import csv\ndef build():\n    with open(HERE / 'c.csv') as f:\n        rows = csv.reader(f)\n"
        "        next(rows)\n        return [Case(input=row[0]) for row in rows]",
        "build()",
        c_csv="q\na\nOLD",
    ),
    "dataclasses_and_enums": cases(
        "import dataclasses, enum\nclass Kind(enum.Enum):\n    EASY = 1\n"
        "@dataclasses.dataclass\nclass Example:\n    text: str\n    kind: Kind = Kind.EASY\n"
        "    def as_case(self):\n        return Case(input=self.text, metadata={'kind': self.kind.name})\n"
        "CASES = [each.as_case() for each in (Example('a'), Example('OLD'))]"
    ),
    "classes_that_the_target_and_a_scorer_share": {
        "x_suite.py": suite_text(
            "import dataclasses, enum, pydantic, typing\nclass Kind(enum.Enum):\n    A = 1\n"
            "class Pair(typing.NamedTuple):\n    a: int = 1\n@dataclasses.dataclass\nclass Row:\n    a: int = 1\n"
            "class Reply(pydantic.BaseModel):\n    a: int = 1\n    @property\n    def b(self): return self.a\n"
            "class Failed(Exception):\n    def __init__(self, a=1):\n        super().__init__(a)\n        self.a = a\n"
            "def ones(): return Kind.A.value + Pair().a + Row().a + Reply().b + Failed().a\n"
            "answer = lambda _: str(ones())",
            scorers="[checks.excludes(lambda run: 'OLD' * ones(), id='s')]",
        )
    },
    "scorer_factory": scorers(
        "import random\ndef near(word):\n    def grade(ctx):\n        return random.Random(word).random()\n"
        "    return create_scorer('s').generate_score(grade)\ns = near('OLD')"
    ),
    "scorer_that_calls_for_an_effect": scorers(
        "import json\ndef grade(ctx):\n    json.loads('1')\n    return len('OLD') / 3\n"
        "s = create_scorer('s').generate_score(grade)"
    ),
    "package_resources": judged(
        "from importlib import resources", "resources.files('pkg').joinpath('r.txt').read_text()"
    )
    | {"pkg/__init__.py": "", "pkg/r.txt": "OLD"},
    "dotenv_logging_and_sys_path": framework(
        "import logging, sys, pathlib, dotenv\nHERE = pathlib.Path(__file__).resolve().parent\n"
        "sys.path.insert(0, str(HERE / 'src'))\ndotenv.load_dotenv()\n"
        "logging.basicConfig(filename=HERE / 'agent.log', level='INFO')\n"
        "def answer(text):\n    logging.info(text)\n    return text"
    ),
    "temporary_files": framework(
        "import pathlib, tempfile\ndef answer(text):\n    with tempfile.TemporaryDirectory() as folder:\n"
        "        file = pathlib.Path(folder, 'f')\n        file.write_text(text)\n        return file.read_text()"
    ),
    "client_made_on_first_use": cases(
        "import httpx\n_client = None\ndef answer(text):\n    global _client\n"
        "    _client = _client or httpx.Client()\n    return text",
        "[{'input': 'a'}, {'input': 'OLD'}]",
    ),
    "check_names_a_tool_with_state": {
        "x_suite.py": suite_text(
            "BOOKED = []\n@tool\ndef book(text):\n    BOOKED.append(text)\n    return text\nanswer = lambda t: book(t)",
            scorers="[checks.called_tool(book), checks.includes('OLD')]",
        )
    },
}
FRAMEWORKS = {
    "anthropic_sdk": framework(
        "import anthropic\nclient = anthropic.Anthropic()\nanswer = lambda text: client.messages.create(\n"
        "    model='m', max_tokens=9, messages=[{'role': 'user', 'content': text}])"
    ),
    "pydantic_ai_agent": framework(
        "from pydantic_ai import Agent\nagent = Agent('anthropic:m')\n"
        "@agent.tool_plain\ndef find(title: str) -> str:\n    return title\n"
        "async def answer(text):\n    return await agent.run(text)"
    ),
    "langgraph_agent": framework(
        "from langgraph.graph import START, MessagesState, StateGraph\nfrom langchain_core.messages import AIMessage\n"
        "graph = StateGraph(MessagesState)\ngraph.add_node('n', lambda state: {'messages': [AIMessage('hi')]})\n"
        "graph.add_edge(START, 'n')\napp = graph.compile()\n"
        "answer = lambda text: app.invoke({'messages': [('user', text)]})"
    ),
    "openai_agents": framework(
        "import agents\nagents.set_tracing_disabled(True)\nagents.set_default_openai_api('chat_completions')\n"
        "@agents.function_tool\ndef find(title: str) -> str:\n    return title\n"
        "agent = agents.Agent(name='a', model='m', tools=[find])\n"
        "async def answer(text):\n    return await agents.Runner.run(agent, text)"
    ),
}


def resumed(tmp_path_factory, folders, *packages):
    for package in packages:
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    with StandIn({"score": 1}) as server:
        return before_and_after(Project(tmp_path_factory.mktemp("ordinary"), server.environment), folders)[1]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return resumed(tmp_path_factory, FOLDERS)


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    return resumed(tmp_path_factory, FRAMEWORKS, "anthropic", "pydantic_ai", "langgraph", "agents")


def assert_reused(suite):
    assert suite["complete"], suite["items"]
    assert suite["items"][0]["reused"]


@pytest.mark.parametrize("name", FOLDERS)
def test_the_output_is_reused(plain, name):
    assert_reused(plain[name])


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_a_frameworks_result_is_reused(agents, name):
    assert_reused(agents[name])


HANDOFF = """
import agents, openai
agents.set_tracing_disabled(True)
@agents.function_tool
def find(title: str) -> str:
    return title
def build():
    model = agents.OpenAIChatCompletionsModel('m', openai.AsyncOpenAI())
    billing = agents.Agent(name='billing', model=model, tools=[find])
    return agents.Agent(name='triage', model=model, handoffs=[agents.handoff(billing)])
triage = build()
async def answer(text):
    return await agents.Runner.run(triage, text)
"""


def test_a_result_with_a_handoff_is_reused_until_a_scorer_needs_a_part_that_was_not_stored(project, server):
    pytest.importorskip("agents")
    server.queue(Reply("", tool_calls=[("transfer_to_billing", {})]))
    project.write("agent.py", HANDOFF)
    scorer = "[create_scorer('s').generate_score(lambda ctx: ctx.run.output.last_agent.name == 'billing')]"
    project.write("x_suite.py", suite_text("from agent import answer", scorers=scorer))
    first, again = project.run(), project.run("--resume")
    assert (target_calls(again), again.suite["scores"]) == (0, {"s": 1}), again.text
    shown = [re.sub("0x[0-9a-f]+", "", str(run.suite["items"][0]["output"])) for run in (first, again)]
    assert shown[0] == shown[1]
    project.edit("x_suite.py", "name == 'billing'", "model._client.max_retries == 2")
    assert "cannot be stored" in project.run("--rescore").text
    deep = project.run("--resume")
    assert (target_calls(deep), deep.suite["scores"], len(server.requests)) == (1, {"s": 1}, 2), deep.text
