import pickle
from base64 import encodebytes, urlsafe_b64encode

import pytest

from evaltui import Run, checks, scorers
from evaltui.core.media import hide_media
from evaltui.core.secrets import MASK, redact, redact_json
from evaltui.core.values import to_data
from evaltui.traces.reading import read_input, to_chat
from tests.media.samples import ADDRESS, CAT, DOG, PDF, WAV, asking, data_url, encoded, image_block

URL, B64 = data_url(CAT), encoded(CAT)


def contents(messages):
    return [(held.media_type, held.data) for message in messages for held in message.attachments]


@pytest.mark.parametrize(
    "given",
    [
        CAT,
        URL,
        f"What is {URL} about?",
        f"data:image/jpeg;base64,{encodebytes(CAT).decode()}",
        {"question": "What is it?", "photo": CAT},
        {"question": "What is it?", "photo": B64},
        ["What is it?", CAT],
        asking(image_block(URL)),
        asking({"type": "image_url", "image_url": URL}),
        asking({"type": "input_image", "image_url": URL}),
        asking({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": B64}}),
        asking({"type": "image", "base64": B64, "mime_type": "image/png"}),
        asking({"type": "image", "source_type": "base64", "data": B64, "mime_type": "image/png"}),
        asking({"type": "image", "image": B64}),
        [{"role": "user", "content": [{"text": "a"}, {"image": {"format": "png", "source": {"bytes": CAT}}}]}],
        [{"role": "user", "content": "a", "images": [B64]}],
        [
            {
                "role": "user",
                "parts": [{"inlineData": {"mimeType": "image/png", "data": urlsafe_b64encode(CAT).decode()}}],
            }
        ],
        [{"role": "user", "parts": [{"type": "blob", "modality": "image", "mime_type": "image/png", "content": B64}]}],
    ],
    ids=lambda given: hide_media(str(to_data(given)))[:90],
)
def test_an_image_is_read_in_any_spelling_and_again_from_its_record(given):
    messages = read_input(given)
    assert contents(messages) == [("image/png", CAT)]
    assert B64[100:130] not in messages[-1].content
    for kept in (to_data(given), to_data(messages), to_chat(messages), pickle.loads(pickle.dumps(messages))):
        assert contents(read_input(kept)) == [("image/png", CAT)]


def test_libraries_objects():
    from google.genai import types
    from langchain_core.messages import HumanMessage
    from langchain_core.messages.content import create_file_block, create_image_block
    from pydantic_ai import BinaryContent, DocumentUrl, ImageUrl, ModelRequest, UserPromptPart

    blocks = [create_image_block(base64=B64, mime_type="image/png")]
    blocks += [create_file_block(base64=encoded(PDF), mime_type="application/pdf")]
    pieces = ["Look.", BinaryContent(CAT, media_type="image/png"), BinaryContent(PDF, media_type="application/pdf")]
    parts = [types.Part.from_bytes(data=piece.data, mime_type=piece.media_type) for piece in pieces[1:]]
    for given in (
        [HumanMessage(content_blocks=blocks)],
        pieces,
        [ModelRequest([UserPromptPart(pieces)])],
        [types.Content(role="user", parts=parts)],
    ):
        assert contents(read_input(given)) == [("image/png", CAT), ("application/pdf", PDF)]
    [message] = read_input(["Look.", ImageUrl(ADDRESS), DocumentUrl("https://example.com/a.pdf")])
    assert [(held, held.url) for held in message.attachments] == [
        ("image", ADDRESS),
        ("file", "https://example.com/a.pdf"),
    ]
    assert contents(Run(output=pieces[1]).output_messages) == [("image/png", CAT)]


def test_a_pil_image_is_kept_as_png():
    image = pytest.importorskip("PIL.Image").new("CMYK", (2, 2))
    for messages in (read_input({"photo": image}), Run(output=image).messages, Run(output=[image]).messages):
        assert [media_type for media_type, _ in contents(messages)] == ["image/png"]
    assert to_data(image).startswith("data:image/png;base64,iVBOR")


def test_a_target_may_return_an_image():
    from openai.types import ImagesResponse

    generated = {"type": "image_generation_call", "id": "1", "status": "completed", "result": B64}
    for output in (
        CAT,
        URL,
        {"caption": "A cat", "image": CAT},
        ImagesResponse(created=1, data=[{"b64_json": B64}]),
        {"role": "assistant", "content": None, "images": [image_block(URL)]},
        {"object": "response", "id": "r", "status": "completed", "output": [generated]},
    ):
        run = Run(input="Draw a cat.", output=output)
        assert contents(run.output_messages) == [("image/png", CAT)]
        assert "[image/png, 1 KB]" in run.output_text


def test_placeholders():
    assert hide_media({"a": [f"Hear {data_url(WAV, 'audio/x-wav')}."]}) == {"a": ["Hear [audio/wav, 316 B]."]}
    assert hide_media(data_url(PDF + bytes(411_500))) == "[application/pdf, 412 KB]"
    for text in ("See data:text/html;base64,PHNjcmlwdD4=", "https://example.com/9j/" + "a" * 80, "QUJD" * 500):
        assert hide_media(text) == text


@pytest.mark.parametrize("output", [f"It costs 42. ![chart]({URL})", {"text": "It costs 42.", "chart": B64}])
def test_text_checks_do_not_look_inside_base64(output):
    assert checks.includes(B64[40:46]).run_sync(output=output).score == 0
    assert checks.includes("costs").run_sync(output=output).score == 1
    assert scorers.numeric_closeness(42).run_sync(output=output).score == 1
    assert scorers.numeric_closeness(1).run_sync(output=output).reason == "Expected 1, got 42."


@pytest.mark.parametrize("make", [checks.equals, scorers.exact_match])
def test_equality_compares_the_content(make):
    assert [make(URL).run_sync(output=output).score for output in (URL, CAT, DOG)] == [1, 1, 0]
    assert [make({"a": URL}).run_sync(output={"a": data_url(image)}).score for image in (CAT, DOG)] == [1, 0]


def test_masking_leaves_base64_whole_and_finds_the_key_after_it():
    shaped = "AKIA" + "Q7" * 8
    for image in (f"{URL[:402]}/{shaped}/{URL[424:]}", f"{B64[:400]}/{shaped}/{B64[422:]}"):
        assert redact(f"{image} {shaped}") == f"{image} {MASK}"
        assert redact_json(f'["{image}"]'.encode()) == f'["{image}"]'.encode()
    assert redact(f"data:image/png;base64,{shaped}") == f"data:image/png;base64,{MASK}"
