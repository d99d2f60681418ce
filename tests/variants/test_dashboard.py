"""The leaderboard, the grid and the answers in a small terminal."""

import pytest

from evaltui import create_scorer, grid, run_evals_sync
from evaltui.analysis.report import state_from_report
from evaltui.results.records import RunInfo
from evaltui.results.report_records import RunReport
from tests.support.dashboard import using

NAMES = [f"model-{number}" for number in range(12)]


@pytest.fixture(scope="module")
def state():
    def answer(question, model):
        is_right = int(question) < 10 or model == "model-7"
        return f"[/bold]{model} says {'yes' if is_right else 'no'} to {question}"

    result = run_evals_sync(
        name="desk",
        data=[{"id": f"case-{number}", "input": str(number)} for number in range(30)],
        target=answer,
        variants=grid(model=NAMES),
        scorers=[create_scorer(id="right").generate_score(lambda ctx: "yes" in ctx.run.output)],
        cache=False,
    )
    return state_from_report(RunReport(1, None, True, 0, RunInfo(), list(result.variants.values())))


async def test_twelve_variants_fit_in_80_by_24(state):
    async with using(state, size=(80, 24)) as user:
        await user.sees("model-7 beats every other variant")
        await user.press("V")
        assert all(f"{name} " in user.panel("leaderboard") for name in NAMES)
        assert user.row("model-7", "leaderboard").startswith("1 · model-7") and "1.00 ▲" in user.screen
        assert "model-7 is better than model-0 on right, beyond noise." in user.screen

        await user.press("enter")
        assert "#12" in user.panel("grid") and "case-0 " in user.panel("grid")
        await user.press("v")
        assert "disagree on 20 of 30" in user.panel("grid") and "case-0 " not in user.panel("grid")

        await user.press("h", "enter")
        answers = user.row("says", "answers")
        assert answers == "[/bold]model-0 says no to 10 │ [/bold]model-7 says yes to 10"
        await user.press("n", "enter")
        assert (user.app.screen.view.suite.name, user.selected) == ("desk[model-7]", "case-11")


@pytest.mark.parametrize("size", [(20, 6), (60, 15), (200, 60)])
async def test_every_panel_draws_at_any_size(state, size):
    async with using(state, size=size) as user:
        await user.press("V")
        for key in ("G", "enter", "G", "l", "s", "enter", "l", "G", "+", "+", "escape", "escape", "escape"):
            await user.press(key)
        assert len(user.app.screen_stack) == 1
