"""`evaltui init --target`, on agents of many shapes. Each suite that it writes is run."""

import re
import shlex

import pytest

from tests.support.model_server import ModelServer, weather_script
from tests.support.project import Project

DATA = "Ticket No,Customer Message,Expected Answer,Customer ID\n1,one,one for 7,7\n2,two,two for 8,8\n"
CONVERSATIONS = '[{"inputs": ["Ada", "Who?"], "expected": "Ada Who?"}, {"inputs": ["Bo", "Me?"], "expected": "Bo Me?"}]'
WITH_A_COLUMN = {
    "chat": "def chat(customer_id: int, /, question, *, tone='warm'): return f'{question} for {customer_id + 0}'",
    "answer": "async def answer(text, customer_id): return f'{text} for {customer_id}'",
    "stream": "async def stream(text, customer_id):\n    yield text\n    yield f' for {customer_id}'",
    "Bot.say": "class Bot:\n    @staticmethod\n    def say(text, customer_id): return f'{text} for {customer_id}'",
    "bot": "class Bot:\n    def __call__(self, q, customer_id): return f'{q} for {customer_id}'\nbot = Bot()",
    "route": """
        from pydantic import BaseModel, Field
        class Request(BaseModel):
            customer_id: int = Field(..., gt=0)
            message: str
            limit: int = Field(3)
        async def route(body: Request): return {"reply": f"{body.message} for {body.customer_id}"}
        """,
}
WITH_MEMORY = {
    "chat": "def chat(text, chat_history=None): return ' '.join([t['content'] for t in chat_history[::2]] + [text])",
    "complete": "def complete(messages): return ' '.join(turn['content'] for turn in messages[::2])",
    "reply": """
        seen = {}
        def reply(session_id, text):
            seen.setdefault(session_id, []).append(text)
            return " ".join(seen[session_id])
        """,
    "bot": """
        class Bot:
            def __init__(self): self.seen = []
            def chat(self, text):
                self.seen.append(text)
                return " ".join(self.seen)
        bot = Bot()
        """,
    "Bot": """
        class Base:
            async def ask(self, text):
                self.seen.append(text)
                return " ".join(self.seen)
        class Bot(Base):
            def __init__(self, name: str): self.seen = []
        """,
}
FRAMEWORKS = {
    "agents": "from agents import Agent, set_tracing_disabled\nset_tracing_disabled(True)\nagent = Agent(name='a')",
    "pydantic_ai": "from pydantic_ai import Agent\ndef agent(): return Agent('openai:gpt-5-mini')",
    "langgraph": """
        from langchain_openai import ChatOpenAI
        from langgraph.graph import MessagesState, StateGraph
        def build():
            graph = StateGraph(MessagesState)
            graph.add_node("model", lambda state: {"messages": [ChatOpenAI(model="m").invoke(state["messages"])]})
            return graph.set_entry_point("model").compile()
        agent = build()
        """,
}

WEATHER_TOOL = """
def get_weather(city: str) -> dict:
    "Look up the weather."
    return {"sky": "clear"}
"""
ADK = (
    WEATHER_TOOL
    + """
from google.adk.agents import Agent, BaseAgent
from google.adk.apps import App
root_agent = Agent(name="guide", model="gemini-2.5-flash", tools=[get_weather])
app = App(name="shop", root_agent=root_agent)
class Relay(BaseAgent):
    async def _run_async_impl(self, context):
        async for event in root_agent.run_async(context):
            yield event
relay = Relay(name="relay")
"""
)
LLAMA_INDEX = (
    WEATHER_TOOL
    + """
from llama_index.core import Document, SummaryIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent
from llama_index.llms.openai import OpenAI
llm = OpenAI("gpt-4o")
agent = FunctionAgent(tools=[get_weather], llm=llm)
def workflow(): return AgentWorkflow.from_tools_or_functions([get_weather], llm=llm)
index = SummaryIndex([Document(text="A guide.")])
chat_engine = index.as_chat_engine(chat_mode="context", llm=llm)
query_engine = index.as_query_engine(llm=llm)
"""
)
CREWAI = (
    WEATHER_TOOL
    + """
from crewai import Agent, Crew, Task
from crewai.flow.flow import Flow, start
from crewai.project import CrewBase, agent, crew, task
from crewai.tools import tool
from pydantic import BaseModel
def new_guide(): return Agent(role="Guide", goal="Help", backstory="None", llm="gpt-4o", tools=[tool(get_weather)])
guide = new_guide()
ASK = "In {year}, answer {question}"
team = Crew(agents=[guide], tasks=[Task(description=ASK, expected_output="Text", agent=guide)])
def team_for(question):
    helper = new_guide()
    return Crew(agents=[helper], tasks=[Task(description=f"Answer {question}", expected_output="Text", agent=helper)])
@CrewBase
class Guides:
    agents: list[Agent]
    @agent
    def helper(self) -> Agent: return new_guide()
    @task
    def reply(self) -> Task: return Task(config=self.tasks_config["reply"], agent=self.helper())
    @crew
    def crew(self) -> Crew: return Crew(agents=self.agents, tasks=self.tasks)
class State(BaseModel):
    tone: str = "warm"
    query: str = ""
class Desk(Flow[State]):
    @start()
    def reply(self): return team_for(self.state.query).kickoff().raw
deaf = Crew(agents=[guide], tasks=[Task(description="Say hello", expected_output="Text", agent=guide)])
"""
)
HEAVY_FRAMEWORKS = {"google.adk": ADK, "llama_index.llms.openai": LLAMA_INDEX, "crewai": CREWAI}
CREW_TASKS = "# Not {this}.\nreply:\n  description: Answer {subject}\n  expected_output: Text"


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.write("src/shopbot/__init__.py", "")
    project.write("data/my tickets.csv", DATA)
    project.write("talks.json", CONVERSATIONS)
    return project


def repeat_the_users_words(request):
    return " ".join(word for word in ("Ada", "Who?", "Bo", "Me?") if word in request.text)


def first_run(project, target, *data):
    written = project.command("init", "--target", target, *(["--data", *data] if data else []))
    assert written.code == 0, written.text
    return project.run()


@pytest.mark.parametrize("name", WITH_A_COLUMN)
def test_the_suite_passes_the_message_and_a_column_and_fails_a_wrong_answer(project, name):
    project.write("src/shopbot/agent.py", WITH_A_COLUMN[name])
    project.edit("data/my tickets.csv", "two for 8", "two for 9")
    run = first_run(project, f"shopbot.agent:{name}", "data/my tickets.csv")
    assert [item["results"]["has_the_fact"]["score"] for item in run.suite["items"]] == [1, 0], run.text


@pytest.mark.parametrize("name", WITH_MEMORY)
def test_each_conversation_has_its_own_memory(project, name):
    project.write("back-end/agent.py", WITH_MEMORY[name])
    run = first_run(project, f"back-end/agent.py:{name}", "talks.json")
    assert run.code == 0, run.text
    assert [item["messages"][-1]["content"] for item in run.suite["items"]] == ["Ada Who?", "Bo Me?"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_frameworks_agent_holds_a_conversation(project, framework):
    pytest.importorskip(framework)
    project.write("src/shopbot/agent.py", FRAMEWORKS[framework])
    with ModelServer(repeat_the_users_words) as server:
        project.environment |= {"OPENAI_BASE_URL": server.url + "/v1", "OPENAI_API_KEY": "test"}
        run = first_run(project, "shopbot.agent:agent", "talks.json")
    assert (run.code, len(server.requests)) == (0, 4), run.text


def with_heavy_framework(project, framework, server):
    pytest.importorskip(framework)
    project.write("src/shopbot/agent.py", HEAVY_FRAMEWORKS[framework])
    project.write("src/shopbot/config/tasks.yaml", CREW_TASKS)
    project.environment |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), server.url + "/v1")
    project.environment |= {"GOOGLE_GEMINI_BASE_URL": server.url, "GOOGLE_API_KEY": "test", "OPENAI_API_KEY": "test"}
    project.environment |= {"CREWAI_STORAGE_DIR": str(project.outside), "CREWAI_TRACING_ENABLED": "false"}
    switches = ("OTEL_SDK_DISABLED", "CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_VERSION_CHECK")
    project.environment |= dict.fromkeys(switches, "true")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("framework", "name"),
    [
        *(("google.adk", name) for name in ("root_agent", "app", "relay")),
        *(("llama_index.llms.openai", name) for name in ("agent", "workflow")),
        *(("crewai", name) for name in ("guide", "team", "team_for", "Guides", "Desk")),
    ],
)
def test_a_frameworks_agent_gets_each_message_and_its_tool_calls_are_seen(project, framework, name):
    project.write("cases.csv", "input,ground_truth\nAda asks,sunny\nBo asks,sunny")
    with ModelServer(weather_script) as server:
        with_heavy_framework(project, framework, server)
        run = first_run(project, f"shopbot.agent:{name}", "cases.csv")
    assert run.code == 0, run.text
    asked = sorted([word for word in ("Ada asks", "Bo asks") if word in request.text] for request in server.requests)
    assert asked == [["Ada asks"]] * 2 + [["Bo asks"]] * 2
    for item in run.suite["items"]:
        assert [span["name"] for span in item["spans"] if span["kind"] == "tool"] == ["get_weather"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("framework", "name", "answers"),
    [
        ("google.adk", "root_agent", ["Ada Who?", "Bo Me?"]),
        ("crewai", "guide", ["Ada Who?", "Bo Me?"]),
        ("llama_index.llms.openai", "agent", ["Ada Who?", "Bo Me?"]),
        ("llama_index.llms.openai", "chat_engine", ["Ada Who?", "Bo Me?"]),
        ("llama_index.llms.openai", "query_engine", ["Who?", "Me?"]),
    ],
)
def test_a_heavy_frameworks_agent_remembers_only_its_own_conversation(project, framework, name, answers):
    with ModelServer(repeat_the_users_words) as server:
        with_heavy_framework(project, framework, server)
        run = first_run(project, f"shopbot.agent:{name}", "talks.json")
    assert [item["messages"][-1]["content"] for item in run.suite["items"]] == answers, run.text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (ADK, ["app", "relay", "Relay", "root_agent"]),
        (LLAMA_INDEX, ["query_engine", "chat_engine", "agent", "workflow"]),
        (CREWAI, ["Desk", "team", "Guides", "guide", "team_for", "new_guide"]),
    ],
    ids=HEAVY_FRAMEWORKS,
)
def test_a_frameworks_agents_are_listed_with_the_outermost_first(project, source, expected):
    project.write("src/shopbot/agent.py", source)
    project.write("src/shopbot/config/tasks.yaml", CREW_TASKS)
    assert re.findall(r"^  shopbot.agent:(\w+)", project.command("init").stdout, re.MULTILINE) == expected


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("team", 'team.copy().kickoff(inputs={"year": "test", "question": message})'),
        ("team_for", "team_for(question=message).kickoff()"),
        ("Guides", 'Guides()\n    return agents[thread_id].crew().kickoff(inputs={"subject": message})'),
        ("Desk", '.kickoff(inputs={"query": message})'),
    ],
)
def test_the_message_fills_a_crews_placeholder(project, name, call):
    project.write("src/shopbot/agent.py", CREWAI)
    project.write("src/shopbot/config/tasks.yaml", CREW_TASKS)
    assert project.command("init", "--target", f"shopbot.agent:{name}").code == 0
    assert call in (project.root / "evals/shopbot_suite.py").read_text()


def test_a_crew_that_no_message_would_reach_is_refused(project):
    project.write("src/shopbot/agent.py", CREWAI)
    refused = project.command("init", "--target", "shopbot.agent:deaf")
    assert refused.code == 2 and "no {placeholder}" in refused.stderr


@pytest.mark.parametrize("folder", ["back-end/airline", "src/airline"])
def test_a_package_with_no_init_file_keeps_its_relative_imports(project, folder):
    project.write(f"{folder}/words.py", "WORD = 'Hi'")
    project.write(f"{folder}/agents.py", "from .words import WORD\ndef chat(message): return WORD")
    assert first_run(project, f"{folder}/agents.py:chat").suite["items"][0]["output"] == "Hi"
    assert "from airline.agents import chat" in (project.root / "evals/airline_suite.py").read_text()


@pytest.mark.parametrize(("parameter", "warns"), [("text", True), ("messages", False)])
def test_chat_inputs_for_an_agent_that_takes_text_are_pointed_out(project, parameter, warns):
    project.write("src/shopbot/agent.py", f"def chat({parameter}): ...")
    project.write("chats.json", '[{"input": [{"role": "user", "content": "Hi"}], "expected": "Hello"}]')
    written = project.command("init", "--target", "shopbot.agent:chat", "--data", "chats.json")
    assert ("lists of chat messages" in written.stdout) == warns


def test_with_no_right_answers_the_agent_runs_and_the_suite_does_not_pass(project):
    project.write("src/shopbot/agent.py", "def chat(message): return 'Anything.'")
    run = first_run(project, "shopbot.agent:chat")
    assert (run.code, run.report["verdict"], run.suite["items"][0]["output"]) == (3, None, "Anything.")
    project.edit("evals/shopbot_cases.csv", "with?,", "with?,anything")
    assert project.run().code == 0


@pytest.mark.parametrize(
    ("cases", "reply"),
    [("q,a\nWhere is A-17?,A-17", "message"), ("text,label\nI love it,positive", "'positive or negative'")],
)
def test_an_echo_or_a_list_of_all_classes_does_not_pass(project, cases, reply):
    project.write("src/shopbot/agent.py", f"def chat(message): return {reply}")
    project.write("cases.csv", cases)
    assert first_run(project, "shopbot.agent:chat", "cases.csv").code == 1


def test_with_no_target_it_suggests_a_command_and_runs_no_code(project):
    project.write("src/shopbot/agent.py", "open('imported', 'w')\ndef total(a, b): ...\n" + WITH_A_COLUMN["chat"])
    project.write("src/shopbot/broken.py", "def chat(")
    project.write("package.json", '{"name": "x"}')
    project.write("prices.csv", "sku,price\na,1")
    listed = project.command("init").stdout
    assert "shopbot.agent:chat" in listed and "data/my tickets.csv" in listed
    assert not any(word in listed for word in ("total", "package.json", "prices.csv"))

    assert project.command(*shlex.split(listed.split("of your own: ")[1].splitlines()[0])[1:]).code == 0
    assert [path.name for path in project.root.glob("**/*_suite.py")] == ["shopbot_suite.py"]
    assert not (project.root / "imported").exists()


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["shopbot.agent"], "needs MODULE:NAME"),
        (["shopbot.agnet:chat"], "there is no module"),
        (["shopbot.agent:chatt"], 'Did you mean "chat"'),
        (["shopbot.agent:main"], "takes no message"),
        (["shopbot.agent:thing"], "Name its method"),
        (["shopbot.agent:chat", "--data", "absent.csv"], "absent.csv"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(project, arguments, problem):
    project.write("src/shopbot/agent.py", "def chat(text): ...\ndef main(): ...\nthing = thing()")
    refused = project.command("init", "--target", *arguments)
    assert refused.code == 2 and problem in refused.stderr
    assert not (project.root / "evals").exists()
