"""One way to ask any model, scripted or served."""

from __future__ import annotations

from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import replace

from evaltui.base.activity import Activity, Scope, current, milliseconds
from evaltui.base.errors import ModelError, SuiteError
from evaltui.base.locations import Location
from evaltui.base.secrets import redact
from evaltui.base.text import one_line
from evaltui.models.gateway import gateway_of
from evaltui.models.options import Options
from evaltui.models.providers import split_model
from evaltui.models.request import Reply, Request
from evaltui.models.scripted import ScriptedModel
from evaltui.results.records import Attempt

if TYPE_CHECKING:
    from evaltui.models.endpoint import Endpoint


def current_activity(scorer_id: str | None) -> Activity:
    """The activity in progress, or else one for this call alone."""
    activity = current.get()
    if activity is None:
        activity = Activity(Scope(), scorer_id)
        activity.begin("the model call")
    return activity


class Client:
    __slots__ = ("_resolved", "options", "where")

    def __init__(self, options: Options, where: Location | None) -> None:
        self.options = options
        self.where = where
        self._resolved: tuple[dict[str, str], Endpoint] | None = None

    def check(self) -> None:
        try:
            self.endpoint()
        except ModelError as error:
            raise SuiteError(str(error), self.where) from None

    def endpoint(self) -> Endpoint | None:
        """Where requests go, by the environment as it is now. None for a scripted model."""
        model = self.options.model
        if isinstance(model, ScriptedModel):
            return None
        if model is None:
            raise ModelError('no model is given. Pass model="provider/name".')
        from evaltui.models.endpoint import Misconfigured, read_environment, resolve

        environment, resolved = read_environment(split_model(model)[0]), self._resolved
        if resolved is None or resolved[0] != environment:
            try:
                resolved = self._resolved = environment, resolve(model, self.options, environment)
            except Misconfigured as problem:
                raise ModelError(redact(str(problem))) from None
        return resolved[1]

    def complete(self, request: Request, endpoint: Endpoint | None, activity: Activity) -> Reply:
        """One whole reply. It is the meter's last attempt."""
        meter = activity.metered()
        meter.model = self.options.label
        if endpoint is None:
            reply = self._run_script(request, activity)
        else:
            from evaltui.models.exchange import Exchange

            reply = Exchange(endpoint, self.options, request, activity).run()
        meter.reply = redact(reply.text)
        if reply.unusable:
            reject_last_attempt(activity, f"the reply {reply.unusable}")
            said = f" It said: {one_line(meter.reply, 200)}" if "refusal" in reply.unusable and reply.text else ""
            raise ModelError(f"The reply of {meter.model} {reply.unusable}.{said}")
        return reply

    def _run_script(self, request: Request, activity: Activity) -> Reply:
        model = self.options.model
        assert isinstance(model, ScriptedModel)
        gateway_of(activity).count_live(activity, None)
        started, problem = monotonic(), None
        try:
            reply = model.answer(request)
        except Exception as error:
            problem = str(error)
            raise
        finally:
            activity.metered().attempts.append(Attempt(milliseconds(monotonic() - started), problem))
        if monotonic() > activity.deadline:
            raise activity.timed_out()
        return reply


def reject_last_attempt(activity: Activity, problem: str) -> None:
    meter = activity.metered()
    meter.attempts[-1] = replace(meter.attempts[-1], error=problem, reply=meter.reply)
