from pydantic import BaseModel

from evaltui import Judge, Prompt, Suite, Threshold, checks, create_scorer, step, tool


class Grade(BaseModel):
    score: float


@tool
def look_up(city):
    return {"degrees": len(city)}


@step
def answer(city):
    return f"{look_up(city)['degrees']} degrees in {city}"


judge = Judge("openai/m", "Grade.", base_url="http://127.0.0.1:18999/v1", retries=0)
graded = (
    create_scorer("graded", judge=judge)
    .analyze(Prompt(output_schema=Grade, create_prompt=lambda ctx: ctx.run.output_text))
    .generate_score(lambda ctx: ctx.results.analyze_step_result.score)
)
suite = Suite("frozen", [{"input": "Köln"}], answer, [checks.called_tool("look_up")], [Threshold(graded, min=0.9)])
