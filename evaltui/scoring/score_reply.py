"""The fixed schema of a `generate_score` prompt. It has its own module so that only such a step imports pydantic."""

from functools import cache

from pydantic import BaseModel, Field, create_model


class ScoreReply(BaseModel):
    score: float


@cache
def score_reply(scale: float) -> type[ScoreReply]:
    bounded = Field(ge=0, le=scale, allow_inf_nan=False, strict=True)
    return create_model("Score", __base__=ScoreReply, score=(float, bounded))
