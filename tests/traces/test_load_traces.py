"""Exported traces as cases. The first tests read what the real OpenTelemetry SDK and instrumentations write."""

import gzip
import io
import json
import time
import tracemalloc

import pytest

from evaltui import SuiteError, checks, load_traces, run_evals_sync
from tests.support.stand_in import Reply, StandIn

QUESTION, ANSWER, ARGS = "Where is A-17?", "It has shipped.", {"id": "A-17"}
START = 1_700_000_000 * 10**9


def assert_is_the_order_run(case, tokens=200):
    gates = [checks.called_tool("find_order"), checks.did_not_call("refund"), checks.no_tool_errors()]
    result = run_evals_sync(data=[case], gates=gates)
    result.assert_passed()
    [item] = result.items
    [call] = [span for span in item.spans if span.kind == "tool"]
    assert (call.input, call.output) == (ARGS, "shipped")
    assert (item.answer, item.tokens, item.model_calls) == (ANSWER, tokens, 2)
    assert item.id.startswith("where-is-a-17-") and item.duration_ms > 0


@pytest.fixture
def model():
    with StandIn(lambda asked: ANSWER if asked.tool_results else Reply(tool_calls=[("find_order", ARGS)])) as server:
        yield server


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """A tracer provider, and a function that exports its spans both to the console and as OTLP, and loads both."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    provider, memory, console = TracerProvider(), InMemorySpanExporter(), io.StringIO()
    console.write("[INFO] started {now}\n" + json.dumps({"name": "app", "trace_id": "1", "msg": "ready"}) + "\n")
    for exporter in (memory, ConsoleSpanExporter(out=console)):
        provider.add_span_processor(SimpleSpanProcessor(exporter))

    def cases():
        (tmp_path / "app.log").write_text(console.getvalue())
        lines = [json.dumps(MessageToDict(encode_spans([span]))) for span in memory.get_finished_spans()]
        (tmp_path / "otlp.jsonl").write_text("\n".join(lines))
        both = load_traces(tmp_path / "app.log") + load_traces(tmp_path / "otlp.jsonl")
        assert len(both) == 2 and both[0].id == both[1].id
        return both

    return provider, cases


def run_openai_agent(model, provider, **config):
    import openai
    from openinference.instrumentation import TraceConfig
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument(tracer_provider=provider, config=TraceConfig(**config))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
    request = provider.get_tracer("app").start_as_current_span("POST /chat", attributes={"topic": "orders"})
    try:
        with request, openai.OpenAI(base_url=model.url, api_key="none") as client:
            while (reply := client.chat.completions.create(model="m", messages=messages).choices[0].message).tool_calls:
                messages.append({"content": None} | reply.model_dump(exclude_none=True))
                messages.append({"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "shipped"})
    finally:
        OpenAIInstrumentor().uninstrument()


def test_openinference(model, recording):
    provider, cases = recording
    run_openai_agent(model, provider)
    for case in cases():
        assert_is_the_order_run(case)
        assert case.metadata["topic"] == "orders" and case.input[0] == {"role": "system", "content": "Be brief."}


def test_hidden_content_is_never_a_pass(model, recording):
    provider, cases = recording
    run_openai_agent(model, provider, hide_inputs=True, hide_outputs=True)
    result = run_evals_sync(data=cases()[:1], gates=[checks.excludes("secret"), checks.did_not_call("refund")])
    assert not result.complete and "OPENINFERENCE_HIDE_INPUTS" in result.items[0].error
    with pytest.raises(SuiteError, match="no question for the target"):
        run_evals_sync(data=cases()[:1], target=str.upper, gates=[checks.excludes("secret")])


def test_genai_as_pydantic_ai_writes_it(model, recording):
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def find_order(id: str):
        return "shipped"

    provider, cases = recording
    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=model.url, api_key="none")), tools=[find_order])
    agent.instrument = InstrumentationSettings(tracer_provider=provider)
    agent.run_sync(QUESTION)
    for case in cases():
        assert_is_the_order_run(case)


def span(id, attributes, parent=None, trace="a" * 32, at=0, **more):
    times = {"start_time": START + at * 10**6, "end_time": START + (at + 1) * 10**6}
    return {"trace_id": trace, "span_id": id, "parent_id": parent, "name": id, "attributes": attributes} | times | more


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def chat(trace="a" * 32, question=QUESTION, answer=ANSWER, attributes=(), **more):
    content = {"gen_ai.input.messages": said("user", question), "gen_ai.output.messages": said("assistant", answer)}
    return span("chat", {"gen_ai.operation.name": "chat", **content, **dict(attributes)}, trace=trace, **more)


@pytest.fixture
def load(tmp_path):
    def load(values, *args, end="", **options):
        (tmp_path / "traces.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values) + end)
        return load_traces(tmp_path / "traces.jsonl", *args, **options)

    return load


USER = {"role": "user", "content": QUESTION}
CALLS = [{"id": "1", "type": "function", "function": {"name": "find_order", "arguments": json.dumps(ARGS)}}]
ASKING = {"role": "assistant", "content": None, "tool_calls": CALLS}
SECOND_REQUEST = [USER, ASKING, {"role": "tool", "tool_call_id": "1", "content": "shipped"}]


def indexed_openllmetry():
    base = {"llm.request.type": "chat", "gen_ai.usage.prompt_tokens": 90, "gen_ai.usage.completion_tokens": 10}
    base |= {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": QUESTION}
    call = {
        "gen_ai.completion.0.tool_calls.0.name": "find_order",
        "gen_ai.completion.0.tool_calls.0.arguments": CALLS[0]["function"]["arguments"],
    }
    tool = {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "find_order",
        "traceloop.entity.output": '"shipped"',
    }
    return [
        span("m1", base | call, "root", at=1),
        span("t", tool | {"traceloop.entity.input": json.dumps({"args": [], "kwargs": ARGS})}, "root", at=2),
        span("m2", base | {"gen_ai.completion.0.content": ANSWER}, "root", at=3),
        span("root", {"traceloop.span.kind": "workflow"}),
    ]


def genai_events():
    def model(id, at, asked, reply):
        events = [(f"gen_ai.{message['role']}.message", message | {"id": "1"}) for message in asked]
        events = [
            {"name": name, "attributes": fields} for name, fields in (*events, ("gen_ai.choice", {"message": reply}))
        ]
        return span(id, {"gen_ai.system": "openai", "gen_ai.usage.input_tokens": 100}, "root", at=at, events=events)

    return [model("m1", 1, [USER], ASKING), model("m2", 2, SECOND_REQUEST, {"content": ANSWER}), span("root", {})]


def vercel():
    base = {"ai.operationId": "ai.generateText.doGenerate", "ai.usage.promptTokens": 100}
    base["ai.prompt.messages"] = json.dumps([USER])
    calls = json.dumps([{"toolCallId": "1", "toolName": "find_order", "input": json.dumps(ARGS)}])
    tool = {"name": "find_order", "id": "1", "args": json.dumps(ARGS), "result": '"shipped"'}
    root = {"ai.prompt": json.dumps({"prompt": QUESTION}), "ai.response.text": ANSWER, "ai.usage.promptTokens": 200}
    return [
        span("root", root | {"ai.operationId": "ai.generateText"}),
        span("m1", base | {"ai.response.toolCalls": calls}, "root", at=1),
        span("t", {"ai.operationId": "ai.toolCall"} | {f"ai.toolCall.{k}": v for k, v in tool.items()}, "root", at=2),
        span("m2", base | {"ai.response.text": ANSWER}, "root", at=3),
    ]


def jaeger_with_each_call_recorded_twice():
    spans = indexed_openllmetry()
    twins = [model | {"span_id": f"in-{model['span_id']}", "parent_id": model["span_id"]} for model in spans[:3:2]]
    converted = [
        {
            "traceID": one["trace_id"],
            "spanID": one["span_id"],
            "operationName": one["name"],
            "references": [{"spanID": one["parent_id"]}] if one["parent_id"] else [],
            "startTime": one["start_time"] // 1000,
            "duration": 1000,
            "tags": [{"key": key, "value": value} for key, value in one["attributes"].items()],
        }
        for one in spans + twins
    ]
    return [{"data": [{"spans": converted, "processes": {}}]}]


def langfuse_rows():
    return [
        {"id": f"o{n}", "trace_id": "t", "type": "GENERATION", "input": json.dumps(asked), "output": json.dumps(reply)}
        | {"start_time": f"2025-01-01 10:00:0{n}", "end_time": f"2025-01-01 10:00:0{n}.5"}
        | {"usage_details": {"input": 60, "input_cached_tokens": 30, "output": 10, "total": 100}}
        for n, (asked, reply) in enumerate([([USER], ASKING), (SECOND_REQUEST, ANSWER)])
    ]


def langfuse_download():
    return [{"trace": {"id": "t", "input": None, "observations": []}, "observations": langfuse_rows()}]


def langsmith():
    def run(n, kind, inputs, outputs, **more):
        times = {"start_time": f"2025-01-01T10:00:0{n}", "end_time": f"2025-01-01T10:00:0{n}.5"}
        return (
            {"id": f"r{n}", "name": "find_order", "run_type": kind, "inputs": inputs, "outputs": outputs} | times | more
        )

    children = [
        run(1, "llm", {"messages": [USER]}, {"choices": [{"message": ASKING}]}, prompt_tokens=100),
        run(2, "tool", ARGS, {"output": "shipped"}),
        run(3, "llm", {"messages": SECOND_REQUEST}, {"generations": [[{"text": ANSWER}]]}, prompt_tokens=100),
    ]
    return [run(0, "chain", {"question": QUESTION}, {"output": ANSWER}, child_runs=children)]


@pytest.mark.parametrize(
    "export",
    [
        indexed_openllmetry,
        genai_events,
        vercel,
        jaeger_with_each_call_recorded_twice,
        langfuse_rows,
        langfuse_download,
        langsmith,
    ],
)
def test_other_formats_and_conventions(load, export):
    [case] = load(export() * 2)  # an exporter that retries writes spans twice
    assert_is_the_order_run(case)


def test_the_agents_own_question_and_answer_win_over_the_models(load):
    guarded = json.dumps({"draft": ANSWER, "answer": "Removed by the guard."})
    root = {"openinference.span.kind": "CHAIN", "input.value": QUESTION, "output.value": guarded}
    found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "A-17 shipped."}
    [case] = load([span("root", root), span("r", found, "root"), chat(question="Context: …", parent="root")])
    assert (case.input, case.output, case.context) == (QUESTION, "Removed by the guard.", ["A-17 shipped."])


WHOLE = {"openinference.span.kind": "AGENT", "input.value": QUESTION, "output.value": ANSWER}


@pytest.mark.parametrize(
    "spans",
    [
        [span("root", WHOLE)],
        [span("root", WHOLE), span("m", {"gen_ai.operation.name": "chat"}, "root")],
        [span("root", WHOLE), chat(parent="root", attributes={"gen_ai.response.finish_reasons": ["tool_calls"]})],
    ],
    ids=["no model span", "no reply", "calls left out"],
)
def test_a_trace_that_cannot_show_calls_never_passes_even_beside_one_that_can(load, spans):
    result = run_evals_sync(data=load(spans + langsmith()), gates=[checks.did_not_call("refund")])
    hidden, shown = (next(iter(item.results.values())) for item in result.items)
    assert not result.complete and hidden.not_scorable.lacks_evidence and shown.score == 1


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        ([span("m", {"gen_ai.operation.name": "chat"})], "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        ([chat(status={"code": 2, "message": "out of quota"})], "the traced run failed: out of quota"),
        (langfuse_rows()[:1], "ends with a tool call"),
    ],
)
def test_a_trace_with_no_answer_is_its_items_error(load, spans, cause):
    result = run_evals_sync(data=load(spans), gates=[checks.excludes("secret")])
    assert not result.complete and cause in result.items[0].error and result.items[0].spans


def test_sessions(load):
    session = {"session.id": "s1", "gen_ai.usage.input_tokens": 10}
    spans = [chat("b" * 32, "And then?", "Soon.", session, at=9), chat(attributes=session), chat("c" * 32, at=20)]
    joined, alone = run_evals_sync(data=load(spans, by="session"), scorers=[checks.includes("Soon")]).items
    assert [message["content"] for message in joined.messages] == [QUESTION, ANSWER, "And then?", "Soon."]
    assert (joined.duration_ms, joined.tokens, joined.metadata["session_id"], alone.answer) == (2, 20, "s1", ANSWER)


def test_a_sample_holds_as_the_file_grows(load):
    def picked(count, sample):
        health_checks = [span("ping", {}, trace=f"f{n:031x}") for n in range(50)]
        return {case.id for case in load(health_checks + [chat(f"{n:032x}") for n in range(count)], sample)}

    early = picked(100, None)
    assert 10 < len(picked(100, 0.25)) < 40 and picked(200, 0.25) & early == picked(100, 0.25)
    assert len(picked(200, 10)) == 10 and picked(200, 10) & early <= picked(100, 10) < picked(100, 20)


def test_memory_follows_the_sample(load, tmp_path):
    load([chat(f"{n:032x}", answer="word " * 4000) for n in range(1000)], 1)
    tracemalloc.start()
    try:
        assert len(load_traces(tmp_path / "traces.jsonl", 5)) == 5
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "traces.jsonl").stat().st_size / 3
    finally:
        tracemalloc.stop()


def test_a_last_line_may_be_cut_anywhere(load, tmp_path):
    line = json.dumps(chat("b" * 32, answer="é😀", flags=[True, None, -1.5e3]), ensure_ascii=False).encode()
    for end in range(len(line)):
        (tmp_path / "a.jsonl").write_bytes(json.dumps(chat()).encode() + b"\n" + line[:end])
        assert len(load_traces(tmp_path / "a.jsonl")) == 1


def test_a_trace_waits_for_its_root(load):
    now = {"start_time": time.time_ns(), "end_time": time.time_ns()}
    spans = [chat(), chat("b" * 32, parent="root", **now)]
    assert len(load(spans)) == 1
    assert len(load([*spans, span("root", {}, trace="b" * 32, **now)])) == 2


def test_folders_globs_gzip_and_utf16(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/a.jsonl.gz").write_bytes(gzip.compress(json.dumps(chat()).encode()))
    (tmp_path / "b.json").write_text(json.dumps([chat("b" * 32)], indent=2), encoding="utf-16")
    assert (len(load_traces(tmp_path)), len(load_traces(tmp_path / "*.json"))) == (2, 1)


@pytest.mark.parametrize(
    ("end", "options", "cause"),
    [
        ('{"trace_id": "x", "na\n{}\n', {}, "traces.jsonl:2: this is not valid JSON"),
        ('{"messages": []}', {}, "traces.jsonl:2: .* is no span"),
        ('{"trace_id": "x", "name": "y", "attributes": {}}', {}, "traces.jsonl:2: a span here is broken"),
        ("[{}, ", {}, "ends inside a list"),
        ("", {"sample": 0}, "sample must be"),
        ("", {"by": "user"}, "by must be"),
    ],
)
def test_what_is_wrong_is_named(load, end, options, cause):
    with pytest.raises(SuiteError, match=cause):
        load([chat()], end=end, **options)


def test_a_growing_file_is_scored_as_it_grows(project):
    suite = 'Suite(data=load_traces("traces"), gates=[checks.includes("shipped")])'
    project.write("live_suite.py", f"from evaltui import Suite, checks, load_traces\nsuite = {suite}")
    file = project.write("traces/a.jsonl", json.dumps(chat()) + "\n")
    with project.watch() as watching:
        assert watching.next().code == 0
        with file.open("a") as stream:
            stream.write(json.dumps(chat("b" * 32, answer="No idea.")) + '\n{"trace_id": "cc')
        assert watching.until(lambda run: len(run.suite["items"]) == 2).code == 1
        project.write("traces/b.jsonl", json.dumps(chat("d" * 32)))
        watching.until(lambda run: len(run.suite["items"]) == 3)
