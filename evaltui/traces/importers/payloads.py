"""Reads messages, questions and answers from the input and output that a span recorded, in any framework's shape."""

from typing import Any

from msgspec.structs import replace

from evaltui.core.values import to_text
from evaltui.traces.messages import Message, ToolCall
from evaltui.traces.readers import lists
from evaltui.traces.readers.recognition import recognise_output
from evaltui.traces.readers.requests import read_request
from evaltui.traces.shapes import UnreadableMessages, get, parsed, texts_in, word

_QUESTION_KEYS = ("messages", "new_message", "input", "inputs", "question", "query", "prompt", "message", "task")
_ANSWER_KEYS = ("output", "outputs", "answer", "final_output", "response", "result", "raw", "content", "text")
_TEXT_KEYS = ("page_content", "pageContent", "content", "text")
ASKS_FOR_TOOLS = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")  # as finish reasons
_OUTPUT_TOOL = "final_result"  # pydantic-ai's tool for a structured answer


def request_messages(payload: Any) -> tuple[Message, ...]:
    """Return the messages that were sent to a model, or none if they cannot be read."""
    payload = call_arguments(payload)
    try:
        if type(payload) is str:
            return (Message("user", payload),)
        if type(payload) is dict and "role" not in payload:
            body = {"system_instruction": get(payload, "config", "system_instruction"), **payload}
            if "messages" in body:
                body["messages"] = _entries(body["messages"])
            return read_request(body) or ()
        return lists.read_list(_entries(payload)).messages() if payload else ()
    except UnreadableMessages:
        return ()


def _entries(payload: Any) -> list[Any]:
    """Return a list of messages without what tracers add: an outer list, events' fields and tool definitions."""
    entries = payload if type(payload) is list else [payload]
    if len(entries) == 1 and type(entries[0]) is list:
        entries = entries[0]
    return [_without_additions(entry) for entry in entries if not _is_tool_definition(entry)]


def _is_tool_definition(entry: Any) -> bool:
    return type(entry) is dict and type(content := entry.get("content")) is dict and "function" in content


def _without_additions(entry: Any) -> Any:
    if type(entry) is not dict or "parts" in entry:
        return entry
    if "event.name" in entry:
        entry = {key: value for key, value in entry.get("message", entry).items() if "." not in key}
    if type(extras := entry.get("additional_kwargs")) is dict and "role" in entry:  # Langfuse's form of LangChain's
        entry = extras | {key: value for key, value in entry.items() if key != "additional_kwargs"}
        if entry["role"] not in ("system", "user", "assistant", "tool"):  # a result has its tool's name as its role
            entry |= {"role": "tool", "name": entry["role"]}
    return entry


def request_tools(definitions: Any, request: Any) -> list[dict[str, Any]]:
    """Return the tools that a model was offered, each with its name, description and parameters."""
    definitions = definitions or get(request, "tools") or get(request, "config", "tools")
    tools = []
    for entry in definitions if type(definitions) is list else ():
        entry = parsed(get(entry, "tool", "json_schema") or entry)
        for tool in get(entry, "function_declarations") or [get(entry, "function") or entry]:
            parameters = get(tool, "parameters") or get(tool, "input_schema") or get(tool, "inputSchema")
            name = word(tool, "name") or word(tool, "type")
            tools.append({"name": name, "description": word(tool, "description"), "parameters": parsed(parameters)})
    return tools


def reply_message(payload: Any) -> Message | None:
    """Return a model's reply as one message, or None if it was not recorded or cannot be read."""
    if payload is None:
        return None
    messages = _output_messages(payload)
    if messages is None:  # bare text shows no calls, unless it is a cut or unknown response
        text = to_text(payload)
        is_response = any(sign in text for sign in ("tool_call", "toolCall", "tool_use", "function_call", '"role"'))
        return None if is_response else Message("assistant", text)
    said = [message for message in messages if message.role == "assistant"]
    if not said:
        return None
    calls = [call for message in said for call in message.tool_calls]
    if not calls and any(word(entry, "finish_reason") in ASKS_FOR_TOOLS for entry in _entries(payload)):
        return None
    if len(said) == 1 and not calls:
        return said[0]
    answer = next((to_text(call.args) for call in calls if call.name.startswith(_OUTPUT_TOOL)), None)
    return replace(
        said[-1],
        content=answer or "\n".join(message.content for message in said if message.content),
        tool_calls=tuple(call for call in calls if not call.name.startswith(_OUTPUT_TOOL)),
        unread=tuple(name for message in said for name in message.unread),
    )


def _output_messages(payload: Any) -> tuple[Message, ...] | None:
    """Return the messages in an output: None if it is text or plain data, and none if they are broken."""
    fields = payload if type(payload) is dict else {}
    if type(generations := fields.get("generations")) is list and generations:  # LangChain's result
        first = _entries(generations[0])[0] if generations[0] else None
        payload = get(first, "message") or get(first, "text")
    elif fields and get(fields, "content", "parts") is not None:  # Google ADK's response
        payload = payload["content"]
    elif type(payload) is list and payload and all(word(call, "toolName") for call in payload):
        payload = {"role": "assistant", "content": [{**call, "type": "tool-call"} for call in payload]}
    if type(payload) not in (list, dict):
        return (Message("assistant", payload),) if generations and type(payload) is str else None
    try:
        entries = _entries(payload)
        if lists.is_list(entries, given=True):
            return lists.read_list(entries).messages()
        found = recognise_output(payload, ())
    except UnreadableMessages:
        return ()
    return found.messages if found else None


def call_arguments(payload: Any) -> Any:
    """Unwrap `{"args": […], "kwargs": {…}}`, as which decorators record a function's arguments."""
    names = {"args", "kwargs"}
    if type(payload) is not dict or not payload or not (payload.keys() <= names or payload.keys() >= names):
        return payload
    args, kwargs = payload.get("args") or [], payload.get("kwargs") or {}
    if type(args) is not list or type(kwargs) is not dict:
        return payload
    return kwargs if not args else args[0] if len(args) == 1 and not kwargs else payload


def call_in_message(result: Any) -> ToolCall | None:
    """Return the outcome of a call whose result LangChain has wrapped in a message."""
    holders = (result, result.get("data"), result.get("kwargs")) if type(result) is dict else ()
    for fields in holders:
        if fields and word(fields, "tool_call_id"):
            return next((call for message in request_messages([result]) for call in message.tool_calls), None)
    return None


def question_in(payload: Any) -> tuple[Message, ...]:
    """Return the messages that an agent was given, if its input is text or messages, or has them under a usual key."""
    payload = parsed(call_arguments(payload))
    if type(payload) is dict and "role" not in payload:
        if len(payload) == 1 or (payload.keys() == {"args", "kwargs"} and payload["args"]):
            first = next(iter(payload.values()))
            return question_in(first[0] if "args" in payload and type(first) is list and first else first)
        return next(filter(None, (question_in(payload[key]) for key in _QUESTION_KEYS if key in payload)), ())
    if type(payload) is list:  # JSON has made lists of LangChain's ("user", "Hi") pairs
        payload = [tuple(entry) if type(entry) is list and lists.is_pair(tuple(entry)) else entry for entry in payload]
    messages = request_messages(payload) if payload else ()
    return messages if any(message.role == "user" for message in messages) else ()


def answer_in(payload: Any, last_reply: str | None) -> Any:
    """Return the answer in an agent's output, as text or data. None means that it holds none."""
    if type(payload) not in (list, dict):
        return payload
    if (messages := _output_messages(payload)) is not None:
        last = messages[-1] if messages else None
        is_answer = last and last.role == "assistant" and all(call.finished for call in last.tool_calls)
        return last.content or None if last and is_answer else None
    if last_reply and payload == parsed(last_reply):
        return last_reply
    key = next((key for key in _ANSWER_KEYS if get(payload, key) is not None), None)
    if key and (len(payload) == 1 or type(payload[key]) is str):
        return answer_in(payload[key], last_reply)
    return last_reply if last_reply and last_reply in texts_in(payload) else payload or None


def documents_in(payload: Any) -> list[str]:
    """Return the texts that a retriever found."""
    documents = get(payload, "documents") or payload
    return [
        to_text(next(filter(None, (get(get(entry, "kwargs") or entry, key) for key in _TEXT_KEYS)), entry))
        for entry in (documents if type(documents) is list else [documents])
        if entry is not None
    ]
