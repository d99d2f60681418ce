"""Works out what kind of thing a target is, and writes the function that calls it."""

import ast

from evaltui.cli.first_suite import frameworks
from evaltui.cli.first_suite.calls import Wrapper, is_decorated, parameters_of
from evaltui.cli.first_suite.source import Definition, Function, Module, members, statements
from evaltui.core.errors import UsageError
from evaltui.core.text import did_you_mean

ENTRY_POINTS = (
    *("chat", "answer", "ask", "respond", "reply", "run", "invoke", "query", "handle", "process", "send"),
    *("generate", "predict", "__call__"),
)
_WRITE_A_FUNCTION = "Write a function that takes a message and returns the answer, and name that."


def wrap(module: Module, attribute: str, wrapper: Wrapper) -> None:
    """Fill in `wrapper` for `NAME` or `NAME.METHOD` of a module."""
    name, _, method = attribute.partition(".")
    if name not in module.names:
        raise UsageError(
            f'{module.name} defines no "{name}" when it is imported.{did_you_mean(name, list(module.names))}'
        )
    found = module.resolve(module.names[name])
    if isinstance(found, str):
        raise UsageError(f"{name} is {found or 'defined by itself'}, which is not this project's. {_WRITE_A_FUNCTION}")
    local, node = wrapper.imported(module.name, name), found.node
    if isinstance(node, ast.ClassDef):
        _wrap_class(found, local, method, wrapper)
    elif isinstance(node, Function) and (made := product_of(found)):
        _wrap_builder(found, made, local, method, wrapper)
    elif isinstance(node, Function | ast.Lambda) and not method:
        _wrap_function(found, local, wrapper)
    else:
        _wrap_object(found, local, method, wrapper)


def product_of(function: Definition) -> Definition | None:
    """Return the call that makes the agent which a function such as `build_agent()` returns, if it is one."""
    if not isinstance(function.node, ast.FunctionDef):
        return None
    scope = function.module.in_function(function.node)
    for node in statements(function.node.body):
        made = scope.resolve(node.value) if isinstance(node, ast.Return) and node.value else ""
        if isinstance(made, Definition) and isinstance(made.node, ast.Call):
            owner = _class_made_by(made)
            if frameworks.recognise(made) or (owner and entry_point(owner)):
                return made
    return None


def agent_of(value: Definition) -> frameworks.FrameworkAgent | None:
    """Return the framework's agent that an expression or a class makes, also through a function that builds it."""
    return frameworks.recognise(_built(value))


def crew_of(owner: Definition) -> tuple[str, frameworks.FrameworkAgent] | None:
    """Return the method that builds the crew of a class such as CrewAI's `@CrewBase` ones, and that crew."""
    for name, member in members(owner).items():
        if isinstance(member.node, Function) and not parameters_of(member.node, is_method=True):
            agent = frameworks.recognise(made) if (made := product_of(member)) else None
            if agent and agent.kind is frameworks.CREW:
                return name, agent._replace(source=owner)
    return None


def entry_point(owner: Definition) -> str | None:
    """Return the method of a class that most likely answers a message."""
    methods = [
        name
        for name, member in members(owner).items()
        if isinstance(member.node, Function) and parameters_of(member.node, is_method=True)
    ]
    exact = (name for name in ENTRY_POINTS if name in methods)
    prefixed = (name for start in ENTRY_POINTS for name in methods if name.startswith((f"{start}_", f"a{start}")))
    return next(exact, None) or next(prefixed, None)


def _class_made_by(value: Definition) -> Definition | None:
    return value.module.find_class(value.node.func) if isinstance(value.node, ast.Call) else None


def _built(value: Definition) -> Definition:
    """Return what a call such as `build_agent()` returns, or else the value itself."""
    maker = value.module.resolve(value.node.func) if isinstance(value.node, ast.Call) else ""
    return (isinstance(maker, Definition) and product_of(maker)) or value


def _wrap_builder(builder: Definition, made: Definition, name: str, method: str, wrapper: Wrapper) -> None:
    assert isinstance(builder.node, Function)
    parameters, agent = parameters_of(builder.node), frameworks.recognise(made)
    if parameters and agent and agent.is_made_for_one_message:
        wrapper.body.append(
            f"return {name}({wrapper.arguments(builder.module, parameters, with_message=True)}).kickoff()"
        )
    else:
        arguments = wrapper.arguments(builder.module, parameters, with_message=False)
        _wrap_object(made, wrapper.fresh_agent(f"{name}({arguments})"), method, wrapper)


def _wrap_class(owner: Definition, name: str, method: str, wrapper: Wrapper) -> None:
    def new_object() -> str:
        wrapper.imports.pop()  # `construction` imports it from the module that defines it
        return wrapper.fresh_agent(wrapper.construction(owner))

    if agent := frameworks.recognise(owner):
        frameworks.write_call(agent, new_object(), wrapper)
        return
    if (crew := crew_of(owner)) and (method or entry_point(owner)) in (crew[0], None):
        frameworks.write_call(crew[1], f"{new_object()}.{crew[0]}()", wrapper)
        return
    method, function = _method(owner, method)
    if not (isinstance(function.node, Function) and is_decorated(function.node, "staticmethod", "classmethod")):
        name = new_object()
    _wrap_function(function, f"{name}.{method}".removesuffix(".__call__"), wrapper, is_method=True)


def _wrap_object(value: Definition, name: str, method: str, wrapper: Wrapper) -> None:
    value = _built(value)
    if agent := frameworks.recognise(value):  # whichever of its methods was named, this is the one that suits a suite
        frameworks.write_call(agent, name, wrapper)
    elif owner := _class_made_by(value):
        method, function = _method(owner, method)
        if not wrapper.has_fresh_agents and "__slots__" not in ast.unparse(owner.node):
            _forget_between_conversations(name, wrapper)
        wrapper.share()
        _wrap_function(function, f"{name}.{method}".removesuffix(".__call__"), wrapper, is_method=True)
    elif method:
        wrapper.share()
        wrapper.is_async = method in ("ainvoke", "arun", "achat", "aquery") or method.endswith("_async")
        wrapper.body.append(f"return {'await ' * wrapper.is_async}{name}.{method}(message)")
        wrapper.to_do.append(f"Check that {method} takes the message as text, and whether it must be awaited.")
    else:
        raise UsageError(
            f"the source does not show how to call {name}. Name its method, as in {name}.run. Or: {_WRITE_A_FUNCTION}"
        )


def _forget_between_conversations(name: str, wrapper: Wrapper) -> None:
    kept = f"vars({name}).items() if type(value) in (list, dict, set)"
    wrapper.setup.append(f"at_start = {{key: value.copy() for key, value in {kept}}}")
    wrapper.reset_between_conversations(
        f"vars({name}).update({{key: value.copy() for key, value in at_start.items()}})"
    )


def _method(owner: Definition, name: str) -> tuple[str, Definition]:
    assert isinstance(owner.node, ast.ClassDef)
    methods = {key: member for key, member in members(owner).items() if isinstance(member.node, Function)}
    if (chosen := name or entry_point(owner)) not in methods or chosen is None:
        public = ", ".join(key for key in methods if not key.startswith("_"))
        advice = f"Name one of these, as in {owner.node.name}.METHOD: {public}." if public else _WRITE_A_FUNCTION
        raise UsageError(f"{owner.node.name} has no method {name or 'that is known to answer a message'}. {advice}")
    return chosen, methods[chosen]


def _wrap_function(function: Definition, name: str, wrapper: Wrapper, *, is_method: bool = False) -> None:
    node = function.node
    if not isinstance(node, Function):
        wrapper.body.append(f"return {name}(message)")
        return
    parameters = parameters_of(node, is_method=is_method)
    if not (parameters or node.args.vararg):
        raise UsageError(f"{node.name} takes no message. {_WRITE_A_FUNCTION}")
    arguments = wrapper.arguments(function.module, parameters, with_message=True) or "message"
    if any(not parameter.required and f"{parameter.name}=" not in arguments for parameter in parameters):
        arguments += ", **options"
    wrapper.is_async = isinstance(node, ast.AsyncFunctionDef) and not _yields(node)
    wrapper.body.append(f"return {'await ' * wrapper.is_async}{name}({arguments})")


def _yields(node: ast.AST) -> bool:
    inner = (child for child in ast.iter_child_nodes(node) if not isinstance(child, Function | ast.Lambda))
    return any(isinstance(child, ast.Yield) or _yields(child) for child in inner)
