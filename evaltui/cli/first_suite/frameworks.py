"""Recognises a framework's agent by the call that makes it, and words how to run it."""

import ast
from collections.abc import Callable
from typing import NamedTuple

from evaltui.cli.first_suite.calls import MESSAGE_NAME, Wrapper
from evaltui.cli.first_suite.source import Definition, Module, members

_ANSWER_FIELDS = ("final_answer", "answer", "response", "reply", "generation", "output", "result")


class FrameworkAgent(NamedTuple):
    framework: str
    module: Module
    keywords: dict[str, ast.expr]  # of the call that made it

    def made_from(self, keyword: str) -> Definition | None:
        """Return the project's class that a keyword names, if it does."""
        found = self.module.resolve(self.keywords[keyword]) if keyword in self.keywords else None
        return found if isinstance(found, Definition) and isinstance(found.node, ast.ClassDef) else None


def recognise(module: Module, call: ast.Call, depth: int = 0) -> FrameworkAgent | None:
    keywords = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    if isinstance(origin := module.resolve(call.func), str):
        package, name = origin.partition(".")[0], origin.rpartition(".")[2]
        if name == "StateGraph" and call.args:
            keywords["state_schema"] = call.args[0]
        if isinstance(call.func, ast.Subscript):  # as in Agent[Context](…)
            keywords["context_type"] = call.func.slice
        framework = next((framework for framework, (makers, _) in _FRAMEWORKS.items() if (package, name) in makers), "")
        return FrameworkAgent(framework, module, keywords) if framework else None
    if isinstance(call.func, ast.Attribute) and depth < 50:  # a graph's builder, whose methods may be chained
        owner = module.resolve(call.func.value)
        if isinstance(owner, Definition) and isinstance(owner.node, ast.Call):
            agent = recognise(owner.module, owner.node, depth + 1)
            is_building = call.func.attr.startswith(("compile", "add_", "set_", "with_"))
            if agent and agent.framework == "LangGraph" and is_building:
                return agent._replace(keywords=agent.keywords | keywords)
    return None


def write_call(agent: FrameworkAgent, name: str, wrapper: Wrapper) -> None:
    _FRAMEWORKS[agent.framework][1](agent, name, wrapper)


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
        'said = [turn for turn in history if turn["role"] != "tool" and "tool_calls" not in turn]',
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
    if not wrapper.has_fresh_agents:
        wrapper.shares_state = True
        wrapper.body += ["if not history:  # a new conversation", f"    {name}.messages = []"]
    wrapper.body.append(f"return {name}(message)")


_FRAMEWORKS: dict[str, tuple[set[tuple[str, str]], Callable[[FrameworkAgent, str, Wrapper], None]]] = {
    "OpenAI Agents": ({("agents", "Agent")}, _openai_agents),
    "pydantic-ai": ({("pydantic_ai", "Agent")}, _pydantic_ai),
    "LangGraph": (
        {("langgraph", "StateGraph"), ("langgraph", "create_react_agent"), ("langchain", "create_agent")},
        _langgraph,
    ),
    "smolagents": ({("smolagents", "CodeAgent"), ("smolagents", "ToolCallingAgent")}, _smolagents),
    "Strands": ({("strands", "Agent")}, _strands),
}
