"""The schema of a simulated user's reply. It has its own module so that only a suite with one imports pydantic."""

from pydantic import BaseModel


class UserTurn(BaseModel):
    message: str
    done: bool
