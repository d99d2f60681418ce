import pytest
from openai.types.responses import FunctionTool, ResponseFormatTextJSONSchemaConfig, ResponseOutputItem
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from evaltui import Agent, Judge
from evaltui.core.errors import CallsStopped, ModelError
from evaltui.llm.limiter import CallLimiter
from evaltui.results.records import Usage
from evaltui.traces.messages import Message, ToolCall
from tests.llm.helpers import GOOD, Verdict, ask, judge_at, working
from tests.support.stand_in import KEY, Reply, cut_off, error, raw

NO_TOOLS = error(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
RESPONSES_ONLY = error(404, "This model is only supported in v1/responses and not in v1/chat/completions.")


def hours(day: str = "today"):
    """Opening hours."""
    return "9 to 5"


def reasoning_model(request):
    if request.protocol != "responses":
        return NO_TOOLS if "tools" in request.body else GOOD
    return "At 9." if request.tool_results else Reply(tool_calls=[("hours", {})])


def test_an_agent_moves_to_responses_once_and_a_judge_stays(server):
    server.answer, limiter = reasoning_model, CallLimiter()
    options = {"max_tokens": 500, "extra_body": {"reasoning_effort": "low"}}
    agent = Agent("openai/small", "Help.", [hours], base_url=server.url, **options)
    for _ in range(2):
        with working(limiter, None):
            first, last = agent("When?")
        assert (first.tool_calls[0].result, last.content) == ("9 to 5", "At 9.")
    ask(judge_at(server), limiter)
    assert [request.protocol for request in server.requests] == ["openai", *["responses"] * 4, "openai"]
    body = server.requests[2].body
    assert (body["reasoning"], body["max_output_tokens"], body["store"]) == ({"effort": "low"}, 500, False)
    _, reasoning, call, result = body["input"]
    assert reasoning["encrypted_content"] == "sealed" and call["call_id"] == result["call_id"]
    assert set(body) <= set(ResponseCreateParamsNonStreaming.__annotations__)
    assert FunctionTool.model_validate(body["tools"][0]).strict is False


def test_history_is_written_as_items(server):
    past = [Message("user", "Hours?"), Message("assistant", "Looking.", (ToolCall("hours", result="9 to 5"),))]
    Agent("m", "Help.", [hours], base_url=f"{server.url}/responses")("Sundays?", past)
    items = server.requests[0].body["input"]
    kinds = ["user", "assistant", "function_call", "function_call_output", "user"]
    assert [item.get("role") or item["type"] for item in items] == kinds


def test_an_address_can_choose_responses_and_keeps_the_environments_key(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    value, stats = ask(Judge("openai/m", "Rate it.", f"{server.url}/responses"))
    (request,) = server.requests
    assert (value, stats.usage) == (Verdict(**GOOD), [Usage("openai/m", 90, 10)])
    assert (request.path, request.key, request.instructions) == ("/v1/responses", KEY, "Rate it.")
    assert ResponseFormatTextJSONSchemaConfig.model_validate(request.body["text"]["format"]).strict
    TypeAdapter(list[ResponseOutputItem]).validate_python(Reply("a", [("b", {})]).body(request)["output"])


def test_azures_older_route_moves_to_its_v1_route(server):
    server.queue(RESPONSES_ONLY)
    assert ask(Judge("azure/m", "x", f"{server.origin}/openai/deployments/m?api-version=1"))[0].score == 1
    assert server.requests[1].path == "/openai/v1/responses"


def test_a_server_that_refuses_both_protocols_stops_the_calls(server):
    server.answer = RESPONSES_ONLY
    assert isinstance(ask(judge_at(server))[0], CallsStopped) and len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (cut_off(), "cut off"),
        (Reply("{}", finish="content_filter"), "content filter"),
        (Reply("{}", finish="steered"), "steered"),
        (raw(200, {"status": "queued", "output": []}), "queued"),
        (raw(200, {"status": "failed", "error": {"code": "server_error", "message": "fell over"}}), "fell over"),
        (raw(200, {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}), "said: No."),
    ],
)
def test_a_response_that_is_not_whole_is_an_error(server, answer, words):
    server.answer = answer
    problem, _ = ask(Judge("m", "x", f"{server.url}/responses"))
    assert isinstance(problem, ModelError) and words in str(problem)


def test_commentary_is_not_part_of_the_final_answer(server):
    phases = {"commentary": "Let me see.", "final_answer": "Lyon."}
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in phases.items()
    ]
    server.answer = raw(200, {"output": output})
    assert Judge("m", "x", f"{server.url}/responses").ask("Where?") == "Lyon."
