"""Words the call of a user's function: which of its parameters gets the message, the history, or a case's column."""

import ast
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from evaltui.cli.first_suite.source import Definition, Function, Module, members
from evaltui.datasets.columns import loose, snake_case

MESSAGE_NAME = re.compile(
    r"(user_?|customer_|input_)?(message|msg|question|query|prompt|input|text|task|utterance|ticket|topic|content)s?(_text)?"
)
_HISTORY_NAME = re.compile(r"(chat_|message_|conversation_)?history|conversation|(previous_|past_)?messages")
_THREAD_NAME = re.compile(r"(thread|session|conversation|chat)_id")
_MAKES_INIT = re.compile(r"dataclass|attr|define|frozen")  # in a decorator
_SUITES_OWN_NAMES = frozenset(
    {"answer", "suite", "message", "history", "thread_id", "case", "options", "agents", "conversations", "at_start"}
    | {"result", "said", "config", "context", "deps", "messages"}
    | {"Suite", "Threshold", "checks", "scorers", "load_cases", "os", "sys", "Path"}
)
_CLIENTS = {"anthropic": "Anthropic", "openai": "OpenAI"}
_PLAIN_BASES = frozenset(
    {"object", "crewai", "abc", "typing", "typing_extensions", "pydantic", "pydantic_settings", "msgspec"}
)
_SAMPLES = {"int": "1", "float": "1.0", "bool": "False", "list": "[]", "dict": "{}"}
USER_MESSAGE = '{"role": "user", "content": message}'


class Parameter(NamedTuple):
    name: str
    annotation: ast.expr | None
    required: bool
    positional_only: bool = False

    @property
    def type(self) -> str:
        """The first word of the annotation, such as `list` for `Optional[List[dict]]`."""
        words = re.findall(r"\w+", ast.unparse(self.annotation)) if self.annotation else []
        word = next((word for word in words if word not in ("typing", "Optional", "Annotated", "Union", "Any")), "")
        return {"List": "list", "Sequence": "list", "Dict": "dict"}.get(word, word)


@dataclass
class Wrapper:
    """The code of the suite's target, as it is put together."""

    columns: Collection[str] = ()  # of the data file, other than the input and the ground truth
    input_is_chat: bool = False
    imports: list[str] = field(default_factory=list)
    setup: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    to_do: list[str] = field(default_factory=list)
    is_async: bool = False
    shares_state: bool = False  # so the cases must run one at a time
    has_fresh_agents: bool = False  # one is made for each conversation

    @property
    def new_messages(self) -> str:
        return "*message" if self.input_is_chat else USER_MESSAGE

    def imported(self, module: str, name: str) -> str:
        """Import a name into the suite. Returns what it is called there."""
        alias = f"my_{name}" if name in _SUITES_OWN_NAMES else name
        self.imports.append(f"from {module} import {name}" + (f" as {alias}" if alias != name else ""))
        return alias

    def one_for_each_conversation(self, holder: str, construction: str) -> str:
        """Keep an object for each conversation in the dict named `holder`. Returns the expression for it."""
        self.setup.append(f"{holder} = {{}}  # one for each conversation, so that no case sees another's memory")
        self.body += [f"if thread_id not in {holder}:", f"    {holder}[thread_id] = {construction}"]
        return f"{holder}[thread_id]"

    def fresh_agent(self, construction: str) -> str:
        self.has_fresh_agents = True
        return self.one_for_each_conversation("agents", construction)

    def reset_between_conversations(self, statement: str) -> None:
        if not self.has_fresh_agents:
            self.shares_state = True
            self.body += ["if not history:  # a new conversation, which must not see the last one", f"    {statement}"]

    def share(self) -> None:
        """Run one case at a time on an object that may remember the last one."""
        if not self.has_fresh_agents:
            self.shares_state = True
            self.to_do.append("All cases share one object. Check that it forgets one conversation before the next.")

    def arguments(self, module: Module, parameters: list[Parameter], *, with_message: bool, depth: int = 0) -> str:
        """Return the arguments of a call. An optional parameter is left out unless there is a value for it."""
        values = self.values(module, parameters, with_message=with_message, depth=depth)
        return ", ".join(value if key.positional_only else f"{key.name}={value}" for key, value in values.items())

    def values(
        self, module: Module, parameters: list[Parameter], *, with_message: bool, depth: int = 0
    ) -> dict[Parameter, str]:
        """Return the expression to pass for each parameter that needs one."""
        asked = message_parameter(module, parameters) if with_message else None
        has_history = any(_HISTORY_NAME.fullmatch(other.name) for other in parameters if other is not asked)
        values = {
            parameter: self._message(module, parameter, has_history, depth)
            if parameter is asked
            else self._extra(module, parameter, with_message, depth)
            for parameter in parameters
        }
        return {parameter: value for parameter, value in values.items() if value is not None}

    def construction(self, owner: Definition, *, with_message: bool = False, depth: int = 0) -> str:
        """Return the expression that makes an object of one of the project's classes."""
        assert isinstance(owner.node, ast.ClassDef)
        name = self.imported(owner.module.name, owner.node.name)
        for base in map(owner.module.resolve, () if "__init__" in members(owner) else owner.node.bases):
            if isinstance(base, str) and base.partition(".")[0] not in _PLAIN_BASES:
                self.to_do.append(f"{name} may need more arguments, for its base {base}.")
        return f"{name}({self.arguments(owner.module, constructor(owner), with_message=with_message, depth=depth + 1)})"

    def _message(self, module: Module, parameter: Parameter, has_history: bool, depth: int) -> str:
        if not depth and (request := class_of(module, parameter)):
            return self.construction(request, with_message=True)
        if parameter.type == "list" or (parameter.name in ("messages", "conversation") and parameter.type != "str"):
            return f"[{self.new_messages}]" if has_history else f"[*history, {self.new_messages}]"
        return "message"

    def _extra(self, module: Module, parameter: Parameter, with_history: bool, depth: int) -> str | None:
        name, kind = parameter.name, parameter.type
        if with_history and _HISTORY_NAME.fullmatch(name) and kind in ("", "list"):
            return "history"
        if _THREAD_NAME.fullmatch(name) and kind in ("", "str"):
            return "thread_id"
        if column := next((column for column in self.columns if loose(column) == loose(name)), None):
            cell = f"case.metadata[{json.dumps(snake_case(column), ensure_ascii=False)}]"
            if kind == "bool":
                return f'str({cell}).lower() in ("true", "yes", "1")'
            return f"{kind}({cell})" if kind in ("int", "float") else cell
        if not parameter.required:
            return None
        if depth < 3 and (owner := class_of(module, parameter)):
            return self.construction(owner, depth=depth)
        library = next((library for library in _CLIENTS if library in module.libraries), None)
        if library and name == "api_key":
            return f'os.environ["{library.upper()}_API_KEY"]'
        if library and name == "client":
            is_async = "Async" in (ast.unparse(parameter.annotation) if parameter.annotation else "")
            return f"{self.imported(library, 'Async' * is_async + _CLIENTS[library])}()"
        value = _SAMPLES.get(kind, '"test"' if kind in ("", "str") else "None")
        self.to_do.append(f"{name}={value} is made up. Pass a real value.")
        return value


def parameters_of(function: Function, *, is_method: bool = False) -> list[Parameter]:
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    required = len(positional) - len(given.defaults)
    found = [
        Parameter(argument.arg, argument.annotation, index < required, argument in given.posonlyargs)
        for index, argument in enumerate(positional)
    ]
    for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        found.append(Parameter(argument.arg, argument.annotation, default is None))
    return found[1:] if is_method and not is_decorated(function, "staticmethod") else found


def is_decorated(function: Function, *names: str) -> bool:
    return any(ast.unparse(decorator) in names for decorator in function.decorator_list)


def constructor(owner: Definition) -> list[Parameter]:
    """Return the parameters of a class: those of `__init__`, or else its fields, as for a dataclass or a model."""
    found = members(owner)
    if "__init__" in found and isinstance(function := found["__init__"].node, Function):
        return parameters_of(function, is_method=True)
    assert isinstance(owner.node, ast.ClassDef)
    if not owner.node.bases and not any(_MAKES_INIT.search(ast.unparse(mark)) for mark in owner.node.decorator_list):
        return []  # its annotations are only hints
    fields = ((name, member.node) for name, member in found.items() if not name.startswith("_"))
    return [
        Parameter(name, node.annotation, _has_no_default(node.value))
        for name, node in fields
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation)
    ]


def _has_no_default(value: ast.expr | None) -> bool:
    if not (isinstance(value, ast.Call) and ast.unparse(value.func).lower().endswith("field")):
        return value is None
    has_keyword = any((keyword.arg or "").startswith(("default", "init")) for keyword in value.keywords)
    return not has_keyword and (not value.args or ast.unparse(value.args[0]) == "...")


def class_of(module: Module, parameter: Parameter) -> Definition | None:
    """Return the project's class that a parameter is annotated with, if it is."""
    return module.find_class(ast.Name(parameter.type))


def message_parameter(module: Module, parameters: list[Parameter]) -> Parameter | None:
    """Pick the parameter for a case's input: by its name, else a request with such a field, else the first text."""

    def rank(parameter: Parameter) -> tuple[bool, ...]:
        request = class_of(module, parameter)
        holds_message = request is not None and any(MESSAGE_NAME.fullmatch(name) for name in members(request))
        is_other = bool(_THREAD_NAME.fullmatch(parameter.name)) or parameter.name.endswith("_id")
        is_named = bool(MESSAGE_NAME.fullmatch(parameter.name))
        is_text = parameter.type in ("", "str")
        is_history = bool(_HISTORY_NAME.fullmatch(parameter.name))
        return (
            is_named and parameter.required,
            parameter.required and holds_message,
            is_named,
            not is_other,
            not is_history,
            is_text,
        )

    return max(parameters, key=rank, default=None)
