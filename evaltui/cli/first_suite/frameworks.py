"""Recognises a framework's agent by the call that makes it, and words how to run it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import NamedTuple

from evaltui.cli.first_suite.calls import MESSAGE_NAME, Parameter, Wrapper, constructor
from evaltui.cli.first_suite.placeholders import placeholders_of
from evaltui.cli.first_suite.source import Definition, members
from evaltui.core.errors import UsageError

_ANSWER_FIELDS = ("final_answer", "answer", "response", "reply", "generation", "output", "result")
_MAX_CHAINED_CALLS = 50
_TEXT_TURNS = 'said = [turn for turn in history if turn["role"] != "tool" and "tool_calls" not in turn]'


class Kind(NamedTuple):
    description: str
    write: Callable[[FrameworkAgent, str, Wrapper], None]
    packages: str | tuple[str, ...] = ()  # how the dotted name of what makes one starts
    makers: tuple[str, ...] = ()  # and how it ends
    holds_agents: bool = False  # so it is a likelier target than they are


class FrameworkAgent(NamedTuple):
    kind: Kind
    source: Definition  # the call that made it, or its class in the project
    keywords: dict[str, ast.expr]  # of that call

    def made_from(self, keyword: str) -> Definition | None:
        """Return the project's class that a keyword names, if it does."""
        return self.source.module.find_class(self.keywords[keyword]) if keyword in self.keywords else None

    @property
    def is_made_for_one_message(self) -> bool:
        """Whether it takes no input when it runs, so that the function which builds it must be given the message."""
        return self.kind is CREW and not placeholders_of(self.source)


def recognise(value: Definition, depth: int = 0) -> FrameworkAgent | None:
    """Return the agent that a call makes, or that an object of one of the project's classes is."""
    module, call = value
    if isinstance(call, ast.ClassDef):
        return _subclass(value, call)
    if not isinstance(call, ast.Call):
        return None
    if owner := module.find_class(call.func):
        return recognise(owner)
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if isinstance(origin := module.resolve(call.func), str) and (kind := _kind_of(origin)):
        if origin.endswith("StateGraph") and call.args:
            keywords["state_schema"] = call.args[0]
        if isinstance(call.func, ast.Subscript):  # as in Agent[Context](…)
            keywords["context_type"] = call.func.slice
        return FrameworkAgent(kind, value, keywords)
    if not isinstance(call.func, ast.Attribute):
        return None
    if call.func.attr in _ENGINES:
        return FrameworkAgent(_ENGINES[call.func.attr], value, keywords)
    is_building = call.func.attr.startswith(("compile", "add_", "set_", "with_"))
    if is_building and depth < _MAX_CHAINED_CALLS and isinstance(built := module.resolve(call.func.value), Definition):
        agent = recognise(built, depth + 1)
        if agent and agent.kind is _GRAPH:
            return agent._replace(keywords=agent.keywords | keywords)
    return None


def write_call(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    agent.kind.write(agent, name, wrapper)


def _kind_of(origin: str) -> Kind | None:
    """Return the kind of agent that a library's class or function makes, given its dotted name."""
    name = origin.rpartition(".")[2]
    return next((kind for kind in _KINDS if origin.startswith(kind.packages) and name in kind.makers), None)


def _subclass(owner: Definition, node: ast.ClassDef) -> FrameworkAgent | None:
    for base in node.bases:
        origin = owner.module.resolve(base)
        # Only these are made to be subclassed. Any other subclass is likely to have its own way in.
        if isinstance(origin, str) and origin.endswith((".BaseAgent", ".Flow")) and (kind := _kind_of(origin)):
            return FrameworkAgent(kind, owner, {"state": base.slice} if isinstance(base, ast.Subscript) else {})
    return None


def _object_for(parameter: str, keyword: str, agent: FrameworkAgent, wrapper: Wrapper) -> str:
    """Return the argument for the object that an agent's tools need, if it declares a class for one."""
    if owner := agent.made_from(keyword):
        wrapper.body.append(f"{parameter} = {wrapper.construction(owner)}")
        return f", {parameter}={parameter}"
    if keyword in agent.keywords and (kind := ast.unparse(agent.keywords[keyword])) != "None":
        wrapper.to_do.append(f"The agent may need {parameter}=, of the type {kind}.")
    return ""


def _openai_agents(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    runner, context = wrapper.imported("agents", "Runner"), _object_for("context", "context_type", agent, wrapper)
    wrapper.is_async = True
    wrapper.body += [
        _TEXT_TURNS,
        f"result = await {runner}.run({name}, [*said, {wrapper.new_messages}]{context})",
        "return result.to_input_list()",  # a result with handoffs cannot be stored for reuse
    ]


def _pydantic_ai(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    deps = _object_for("deps", "deps_type", agent, wrapper)
    wrapper.is_async = True
    wrapper.setup.append("conversations = {}")
    wrapper.body += [
        f"result = await {name}.run(message, message_history=conversations.get(thread_id){deps})",
        "conversations[thread_id] = result.all_messages()",
        "return result",
    ]


def _langgraph(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    wrapper.body.append('config = {"configurable": {"thread_id": thread_id}}')
    rest = "config" + _object_for("context", "context_schema", agent, wrapper)
    wrapper.is_async = True
    state = agent.made_from("state_schema")
    fields = list(members(state)) if state else []
    asked = next(filter(MESSAGE_NAME.fullmatch, fields), None)
    if asked is None or "messages" in fields:
        earlier = "" if "checkpointer" in agent.keywords else "*history, "
        wrapper.body.append(f"messages = [{earlier}{wrapper.new_messages}]")
        wrapper.body.append(f'return await {name}.ainvoke({{"messages": messages}}, {rest})')
        return
    # The rest of the state, such as retrieved documents, must not count as the answer.
    answer = next((field for field in _ANSWER_FIELDS if field in fields), fields[-1])
    if answer not in _ANSWER_FIELDS:
        wrapper.to_do.append(f'Check that "{answer}" is the field of the state that holds the answer.')
    wrapper.body += [f'result = await {name}.ainvoke({{"{asked}": message}}, {rest})', f'return result["{answer}"]']


def _smolagents(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    wrapper.shares_state = not wrapper.has_fresh_agents
    wrapper.body.append(f"return {name}.run(message, reset=not history)")


def _strands(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    wrapper.reset_between_conversations(f"{name}.messages = []")
    wrapper.body.append(f"return {name}(message)")


def _adk(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    runner = f"{wrapper.imported('google.adk.runners', 'InMemoryRunner')}({name})"
    wrapper.is_async = True
    runner = wrapper.one_for_each_conversation("conversations", runner)
    wrapper.body.append(f"return await {runner}.run_debug(message, quiet=True)")


def _adk_app(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    _adk(agent, f"app={name}", wrapper)


def _kickoff(name: str, inputs: list[Parameter], agent: FrameworkAgent, wrapper: Wrapper) -> None:
    values = wrapper.values(agent.source.module, inputs, with_message=True)
    entries = ", ".join(f'"{parameter.name}": {value}' for parameter, value in values.items())
    wrapper.body.append(f"return {name}.kickoff(inputs={{{entries}}})")


def _crewai_crew(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    if not (inputs := [Parameter(placeholder, ast.Name("str"), True) for placeholder in placeholders_of(agent.source)]):
        raise UsageError(
            "the source shows no {placeholder} in this crew's tasks, so a case's input would not reach it. "
            "Put one such as {question} in a task's description, or name a function that takes the message."
        )
    _kickoff(name if wrapper.has_fresh_agents else f"{name}.copy()", inputs, agent, wrapper)


def _crewai_flow(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    state = agent.made_from("state")
    fields = (constructor(state) if state else []) or [Parameter("message", None, True)]
    if not (state and any(map(MESSAGE_NAME.fullmatch, members(state)))):
        wrapper.to_do.append("Check that the flow reads the message from this field of its state.")
    wrapper.share()
    _kickoff(name, fields, agent, wrapper)


def _crewai_agent(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    name = name if wrapper.has_fresh_agents else f"{name}.copy()"
    wrapper.body += [_TEXT_TURNS, f"return {name}.kickoff([*said, {wrapper.new_messages}])"]


def _llama_index_agent(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    context = wrapper.imported("llama_index.core.workflow", "Context")
    memory = wrapper.imported("llama_index.core.memory", "ChatMemoryBuffer")
    wrapper.is_async = True
    # A context keeps the tools' state from one run to the next, but drops the messages.
    kept = f'{{"ctx": {context}({name}), "memory": {memory}.from_defaults()}}'
    kept = wrapper.one_for_each_conversation("conversations", kept)
    wrapper.body.append(f"return await {name}.run(message, **{kept})")


def _llama_index_query_engine(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    wrapper.body.append(f"return {name}.query(message)")


def _llama_index_chat_engine(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    wrapper.reset_between_conversations(f"{name}.reset()")
    wrapper.body.append(f"return {name}.chat(message)")


CREW = Kind("CrewAI crew", _crewai_crew, "crewai.", ("Crew",), holds_agents=True)
_GRAPH = Kind(
    "LangGraph agent", _langgraph, ("langgraph.", "langchain."), ("StateGraph", "create_react_agent", "create_agent")
)
_KINDS = (
    CREW,
    _GRAPH,
    Kind("OpenAI Agents agent", _openai_agents, "agents.", ("Agent",)),
    Kind("pydantic-ai agent", _pydantic_ai, "pydantic_ai.", ("Agent",)),
    Kind("smolagents agent", _smolagents, "smolagents.", ("CodeAgent", "ToolCallingAgent")),
    Kind("Strands agent", _strands, "strands.", ("Agent",)),
    Kind("Google ADK agent", _adk, "google.adk.", ("Agent", "LlmAgent", "BaseAgent")),
    Kind("Google ADK workflow", _adk, "google.adk.", ("SequentialAgent", "ParallelAgent", "LoopAgent", "Workflow")),
    Kind("Google ADK app", _adk_app, "google.adk.", ("App",), holds_agents=True),
    Kind("CrewAI agent", _crewai_agent, "crewai.", ("Agent",)),
    Kind("CrewAI flow", _crewai_flow, "crewai.", ("Flow",), holds_agents=True),
    Kind("LlamaIndex agent", _llama_index_agent, "llama_index.", ("FunctionAgent", "ReActAgent", "CodeActAgent")),
    Kind("LlamaIndex workflow", _llama_index_agent, "llama_index.", ("AgentWorkflow", "from_tools_or_functions")),
)
# An index may come from anywhere, so these are known by the name of its method alone.
_ENGINES = {
    "as_query_engine": Kind("LlamaIndex query engine", _llama_index_query_engine),
    "as_chat_engine": Kind("LlamaIndex chat engine", _llama_index_chat_engine),
}
