import json

import pytest
from pydantic import TypeAdapter

from evaltui import (
    Agent,
    Case,
    Judge,
    Prompt,
    Run,
    ScriptedModel,
    SimulatedUser,
    checks,
    create_scorer,
    run_evals_sync,
    scorers,
)
from evaltui.core.errors import ModelError
from tests.media.samples import ADDRESS, CAT, DOG, PDF, WAV, asking, data_url, encoded, image_block, png
from tests.support.model_server import ModelServer, Raw

GOOD = json.dumps({"reason": "Fine.", "score": 1})
PDF_URL = data_url(PDF, "application/pdf")
PDF_BLOCK = {"type": "file", "file": {"file_data": PDF_URL}}


@pytest.fixture
def server():
    with ModelServer(lambda request: GOOD) as server:
        yield server


def grader(model, url=None, prompt=lambda ctx: f"{ctx.run.input_text}\n{ctx.run.output_text}"):
    return create_scorer("right", judge=Judge(model, "Grade.", url)).generate_score(Prompt(create_prompt=prompt))


def media_parts(content, part_type):
    """The parts that are not text, once the SDK's own types have accepted all of them."""
    adapter = TypeAdapter(list[part_type])
    assert adapter.validate_python(content, strict=True) == content
    assert not any(encoded(file)[20:60] in part.get("text", "") for part in content for file in (CAT, DOG, PDF))
    return [part for part in content if "text" not in part]


def judged(model, url):
    given = asking(image_block(ADDRESS), PDF_BLOCK)
    assert grader(model, url).run_sync(input=given, output=f"Here: {data_url(DOG)}").score == 1


def test_chat_completions(server):
    from openai.types.chat import ChatCompletionContentPartParam

    judged("openai/small", server.url + "/v1")
    content = server.requests[0].body["messages"][-1]["content"]
    assert media_parts(content, ChatCompletionContentPartParam) == [
        image_block(ADDRESS),
        {"type": "file", "file": {"filename": "document.pdf", "file_data": PDF_URL}},
        image_block(data_url(DOG)),
    ]
    assert content[0]["text"].endswith("Attachment 1 belongs to the question: ")
    assert content[4]["text"].endswith("Attachment 3 belongs to the answer: ")


def test_responses(server):
    from openai.types.responses import ResponseInputContentParam

    judged("openai/small", server.url + "/v1/responses")
    assert media_parts(server.requests[0].body["input"][-1]["content"], ResponseInputContentParam) == [
        {"type": "input_image", "image_url": ADDRESS, "detail": "auto"},
        {"type": "input_file", "filename": "document.pdf", "file_data": PDF_URL},
        {"type": "input_image", "image_url": data_url(DOG), "detail": "auto"},
    ]


def test_anthropic(server):
    from anthropic.types import DocumentBlockParam, ImageBlockParam, TextBlockParam

    judged("anthropic/small", server.url)
    content = server.requests[0].body["messages"][-1]["content"]
    assert media_parts(content, TextBlockParam | ImageBlockParam | DocumentBlockParam) == [
        {"type": "image", "source": {"type": "url", "url": ADDRESS}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": encoded(PDF)}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(DOG)}},
    ]


@pytest.mark.parametrize(
    ("provider", "part"),
    [("mistral", {"type": "document_url", "document_url": PDF_URL}), ("gemini", image_block(PDF_URL))],
)
def test_providers_with_their_own_form_for_a_pdf(server, monkeypatch, provider, part):
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url + "/v1")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "test")
    assert grader(f"{provider}/small").run_sync(input=PDF, output="A bill.").score == 1
    assert part in server.requests[0].body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ({"type": "input_audio", "input_audio": {"data": encoded(WAV), "format": "wav"}}, "the audio"),
        ({"type": "video_url", "video_url": {"url": "https://example.com/a.mp4"}}, "the video"),
        ({"type": "input_image", "file_id": "file-1"}, "neither its content"),
        (image_block("cat.png"), "neither its content"),
        (image_block(data_url(b"BM" + bytes(400), "image/bmp")), "image/bmp"),
        ({"type": "input_file", "file_url": "https://example.com/a.pdf"}, "no PDF by its address"),
    ],
)
def test_what_cannot_be_sent_is_no_evidence(server, block, cause):
    skip = grader("openai/small", server.url).run_sync(input=asking(block), output="A cat.").not_scorable
    assert skip.lacks_evidence
    assert cause in skip.reason
    assert not server.requests


@pytest.mark.parametrize(
    "reply",
    [
        Raw({"error": {"message": "Invalid content type. image_url is only supported by certain models."}}, 400),
        Raw({"error": {"message": "No endpoints found that support image input"}}, 404),
        Raw({"error": {"message": "image input is not supported"}}, 500),
        Raw({"error": {"message": "invalid message format"}}, 400),
        Raw("Request Entity Too Large", 413),
        json.dumps({"reason": "ATTACHMENT_NOT_VISIBLE", "score": 1}),
    ],
)
def test_a_server_that_refuses_or_drops_an_image_still_judges_the_text_cases(server, reply):
    server.script = lambda request: reply if "image_url" in request.text else GOOD
    data = [Case(id="photo", input=CAT, output="A cat."), Case(id="text", input="Hi", output="Hello")]
    result = run_evals_sync(data=data, gates=[grader("openai/small", server.url)], concurrency=1)
    photo, text = (item.results["right"] for item in result.items)
    assert (photo.score, photo.not_scorable.lacks_evidence, text.score) == (None, True, 1)
    assert result.verdict is None
    assert "response_format" in server.requests[-1].body


def test_a_scripted_judge_sees_each_attachment_once_with_its_place():
    seen = []
    model = ScriptedModel(lambda request: seen.append(request) or GOOD)
    chat = [*asking(image_block(data_url(CAT))), {"role": "assistant", "content": "A cat."}, *asking(PDF_BLOCK)]
    scorer = grader(model, prompt=lambda ctx: f"Expected: {ctx.run.ground_truth}")
    scorer.run_sync(input=chat, output=CAT, ground_truth=data_url(DOG))
    assert [attachment.data for attachment in seen[0].attachments] == [CAT, PDF, DOG]
    assert seen[0].prompt.startswith("Expected: [attachment 3]")
    assert "1 belongs to the user's message in turn 1 and to the answer:" in seen[0].prompt
    assert "2 belongs to the question:" in seen[0].prompt


def test_an_agent_sends_the_image_in_every_turn_of_a_simulated_conversation(server):
    user = SimulatedUser(ScriptedModel(lambda request: {"message": "Sure?", "done": True}))
    case = Case(input=asking(image_block(data_url(CAT))), goal="Learn what it is.")
    histories = []
    for target in (
        Agent("openai/small", "Help.", base_url=server.url),
        lambda _, history: histories.append(history) or "A",
    ):
        run_evals_sync(data=[case], target=target, user=user, gates=[checks.excludes("sorry")]).assert_passed()
    assert [request.body["messages"][1] for request in server.requests] == case.input * 2
    assert histories[1][:1] == case.input


def test_an_agent_does_not_answer_without_an_attachment(server):
    with pytest.raises(ModelError, match="cannot be shown the audio"):
        Agent("openai/small", "Help.", base_url=server.url)(["What is said?", WAV])
    assert not server.requests


SUITE = """
from pathlib import Path
from evaltui import Agent, Case, Judge, Prompt, Suite, create_scorer
judge = Judge("openai/small", "Grade.", "{url}")
right = create_scorer("right", judge=judge).generate_score(Prompt(create_prompt=lambda ctx: str(ctx.run.output)))
photo = Path(__file__).with_name("photo.png").read_bytes()
agent = Agent("openai/small", "Help.", base_url="{url}")
suite = Suite(name="photos", data=[Case(id="a", input=["What is it?", photo])], target=agent, gates=[right])
"""


def test_the_command_pays_once_for_an_image_and_shows_a_placeholder(server, project):
    project.write("photos_eval.py", SUITE.format(url=server.url))
    photo = project.root / "photo.png"
    photo.write_bytes(first := png(1, 300))
    finished = project.run("photos_eval.py", "--record", "calls.jsonl")
    assert (finished.code, len(server.requests)) == (0, 2), finished.text
    assert json.dumps(finished.report).count(encoded(first)) == 1
    assert (project.root / "calls.jsonl").stat().st_size < 5000
    assert project.run("photos_eval.py").suite["judge_calls"]["right"] == {"live": 0, "cached": 1}
    assert project.run("photos_eval.py", "--replay", "calls.jsonl").code == 0
    shown = project.command("show", "-k", "a").text
    assert "[image/png, 270 KB]" in shown
    assert len(shown) < 5000

    photo.write_bytes(png(2, 300))
    assert project.run("photos_eval.py", "--replay", "calls.jsonl").code != 0
    assert project.run("photos_eval.py").suite["judge_calls"]["right"] == {"live": 1, "cached": 0}


def test_the_image_at_an_address_is_judged_in_every_run(server, project):
    project.write("photos_eval.py", SUITE.format(url=server.url))
    (project.root / "photo.png").touch()
    project.edit("photos_eval.py", '["What is it?", photo]', repr(asking(image_block(ADDRESS))))
    for _ in range(2):
        assert project.run("photos_eval.py").suite["judge_calls"]["right"] == {"live": 1, "cached": 0}


def test_a_preference_shows_both_images_without_naming_their_authors():
    seen = []

    def prefers_cats(request):
        seen.append(request.prompt)
        return {"reason": "A cat.", "winner": "A" if request.attachments[0].data == CAT else "B"}

    def draw(image):
        return Run(input="Draw a cat.", output=image)

    scorer = scorers.preference("Shows a cat", ScriptedModel(prefers_cats))
    for ours, theirs, score in ((CAT, DOG, 1), (DOG, CAT, 0), (CAT, CAT, 0.5)):
        run = draw(ours).replace(find_control=lambda _, theirs=theirs: draw(data_url(theirs)))
        assert scorer.run_sync(run).score == score
    assert len(seen) == 4
    assert len(set(seen)) == 2  # the same, whichever side is the control


def test_a_summary_is_questioned_without_its_source_pdf():
    seen = []

    def reviewer(request):
        seen.append([attachment.data for attachment in request.attachments])
        verdict = {"reason": "Said.", "verdict": "yes"}
        review = {"claims": [{"claim": "It is 42.", **verdict}], "questions": ["How much?"]}
        return review if len(seen) == 1 else {"verdicts": [{"number": 1, **verdict}]}

    assert scorers.summarization(ScriptedModel(reviewer)).run_sync(input=PDF, output="It is 42.").score == 1
    assert seen == [[PDF], []]
