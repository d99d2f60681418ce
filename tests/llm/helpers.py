from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pydantic import BaseModel

from evaltui import Judge
from evaltui.context.call import CallContext, ItemContext, current
from evaltui.llm.limiter import CallLimiter, active_limiter

GOOD = {"reason": "fine", "score": 1}


class Verdict(BaseModel):
    reason: str
    score: float


class MemoryCache(dict):
    """Its replies are older than any `since`."""

    def get(self, key, since):
        return None if since else super().get(key)

    def put(self, key, reply, since):
        self[key] = reply
        return True


def judge_at(server, model="openai/small", instructions="Rate it.", **options):
    return Judge(model, instructions, server.url, **options)


class LimitedCall(CallContext, dict=True):
    """Keeps its limiter, for the thread that will use it."""


def new_context(limiter=None, scorer_id="tone", **scope):
    context = LimitedCall(ItemContext(**scope), "scorer" if scorer_id else "target", scorer_id or "")
    context.limiter = limiter or CallLimiter()
    context.begin("analyze")
    return context


@contextmanager
def working(limiter=None, scorer_id="tone", *, context=None, **scope):
    context = context or new_context(limiter, scorer_id, **scope)
    token, limiter_token = current.set(context), active_limiter.set(context.limiter)
    try:
        yield context
    finally:
        current.reset(token)
        active_limiter.reset(limiter_token)


def ask(judge, limiter=None, prompt="text", schema=Verdict, validate=None, **scope):
    """The answer or the error, and the stats."""
    with working(limiter, **scope) as context:
        try:
            return judge.ask(prompt, schema, validate), context.ensure_stats()
        except Exception as error:
            return error, context.ensure_stats()


def ask_all(judge, limiter, prompts, threads=16, **options):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda prompt: ask(judge, limiter, str(prompt), **options)[0], prompts))
