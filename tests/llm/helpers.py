from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from pydantic import BaseModel

from evaltui import Judge
from evaltui.context.call import Activity, Scope, current
from evaltui.llm.limiter import Gateway

GOOD = {"reason": "fine", "score": 1}


class Verdict(BaseModel):
    reason: str
    score: float


class MemoryCache(dict):
    put = dict.__setitem__


def judge_at(server, model="openai/small", instructions="Rate it.", **options):
    return Judge(model, instructions, server.url, **options)


def new_activity(gateway=None, scorer_id="tone", **scope):
    activity = Activity(Scope(gateway=gateway or Gateway(), **scope), scorer_id)
    activity.begin("analyze")
    return activity


@contextmanager
def working(gateway=None, scorer_id="tone", *, activity=None, **scope):
    activity = activity or new_activity(gateway, scorer_id, **scope)
    token = current.set(activity)
    try:
        yield activity
    finally:
        current.reset(token)


def ask(judge, gateway=None, prompt="text", schema=Verdict, validate=None, **scope):
    """The answer or the error, and the meter."""
    with working(gateway, **scope) as activity:
        try:
            return judge.ask(prompt, schema, validate), activity.metered()
        except Exception as error:
            return error, activity.metered()


def ask_all(judge, gateway, prompts, threads=16, **options):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda prompt: ask(judge, gateway, str(prompt), **options)[0], prompts))
