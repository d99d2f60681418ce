"""Reads the responses of Ollama's own API, `/api/chat` and `/api/generate`."""

from typing import Any

from evaltui.traces.readers import openai_chat
from evaltui.traces.readers.transcript import Transcript
from evaltui.traces.shapes import UnreadableMessages, get, word


def is_response(value: Any) -> bool:
    if not isinstance(get(value, "done"), bool) or not word(value, "model"):
        return False
    is_generated = isinstance(get(value, "response"), str) and get(value, "created_at") is not None
    return is_generated or openai_chat.is_message(get(value, "message"))


def add_response(transcript: Transcript, response: Any) -> None:
    if not get(response, "done"):
        raise UnreadableMessages("it is one chunk of a stream. Return the joined text, or pass `stream=False`.")
    message = get(response, "message") or {"content": get(response, "response"), "thinking": get(response, "thinking")}
    draft = openai_chat.add_spoken_message(transcript, message, "assistant")
    if (reason := word(response, "done_reason")) not in ("", "stop"):
        draft.require_answer(f'its done_reason is "{reason}"')
    draft.model = word(response, "model")
    draft.set_tokens(response, "prompt_eval_count", "eval_count")
