"""Model calls of the user's SDK under the real command: by the target, by a scorer, and while the file loads."""

from tests.support.model_server import ModelServer

SUITE = """
from openai import OpenAI
from evaltui import Case, Suite, checks, create_scorer

client = OpenAI(base_url="{url}/v1", api_key="written-in-the-code-123456")
client.embeddings.create(model="text-embedding-3-small", input=["a", "b"])
TOOLS = [{{"type": "function", "function": {{"name": "get_weather"}}}}]


def ask(*messages, **options):
    return client.chat.completions.create(model="gpt-4o", messages=list(messages), **options).choices[0].message


def answer(question):
    first = {{"role": "user", "content": question}}
    reply = ask(first, tools=TOOLS)
    return ask(first, reply, {{"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "{{}}"}}).content


fair = create_scorer("fair").generate_score(lambda ctx: bool(ask({{"role": "user", "content": "Fair?"}}).content))
suite = Suite(data=[Case("Paris?"), Case("Lyon?")], target=answer, gates=[checks.called_tool("get_weather"), fair])
"""


def test_each_call_is_counted_under_its_role(project):
    with ModelServer() as server:
        project.write("test.eval.py", SUITE.format(url=server.url))
        done = project.run("test.eval.py")
    assert done.code == 0, done.text
    assert len(server.requests) == 7
    assert done.suite["target_calls"] == {"live": 5, "replayed": 0}
    assert done.suite["judge_calls"]["fair"] == {"live": 2, "cached": 0}
    for item in done.suite["items"]:
        assert [span["name"] for span in item["spans"]] == ["gpt-4o", "get_weather", "gpt-4o"]
        assert (item["model_calls"], item["tokens"], item.get("unseen_calls")) == (2, 220, None)
        assert item["results"]["fair"]["steps"][0]["judge_calls"] == {"live": 1, "cached": 0}
