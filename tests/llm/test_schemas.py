import socket
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, create_model

from evaltui import Judge
from evaltui.core.errors import SuiteError
from evaltui.llm.schemas import Inexpressible, StrictRewriter, schema_forms
from tests.llm.helpers import ask, judge_at


class Mood(Enum):
    HAPPY = "happy"
    SAD = "sad"


class Cat(BaseModel):
    kind: Literal["cat"]
    mood: Mood = Field(description="How it feels")


class Dog(BaseModel):
    kind: Literal["dog"]
    mood: Mood = Mood.HAPPY


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(min_length=2, max_length=3)
    score: float = Field(ge=0, le=1)
    default: str | None = None
    tags: set[str]


class Tree(BaseModel):
    branches: list["Tree"] = Field(description="Below")
    twin: "Tree | None"


def nodes(schema):
    yield schema
    members = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for member in members + ([schema["items"]] if "items" in schema else []):
        yield from nodes(member)


@pytest.mark.parametrize(("model", "protocol"), [(Home, "openai"), (Home, "anthropic"), (Tree, "openai")])
def test_rewritten_schemas_keep_the_strict_rules(model, protocol):
    schema = schema_forms(model).strict(protocol)
    assert schema["type"] == "object" and StrictRewriter(schema_forms(model).schema, protocol).rewrite() == schema
    for node in nodes(schema):
        assert not {"oneOf", "default", "discriminator", "uniqueItems"} & set(node)
        if "$ref" in node:
            assert len(node) == 1 and schema["$defs"][node["$ref"].rpartition("/")[2]]
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
            assert protocol != "openai" or node["required"] == list(node["properties"])
        if protocol == "anthropic":
            assert not {"minimum", "maximum", "maxItems", "minItems"} & set(node)


def test_what_a_provider_cannot_enforce_is_still_told_to_the_model():
    assert schema_forms(Home).strict("openai")["properties"]["score"]["maximum"] == 1
    schema = schema_forms(Home).strict("anthropic")
    assert schema["properties"]["score"]["description"].replace(".0", "") == "(maximum: 1, minimum: 0)"
    assert "default" in schema["properties"]
    mood = schema["$defs"]["Cat"]["properties"]["mood"]
    assert (mood["description"], mood["enum"]) == ("How it feels", ["happy", "sad"])


def nested(levels):
    return create_model(f"Level{levels}", inner=(nested(levels - 1) if levels > 1 else int, ...))


@pytest.mark.parametrize(
    ("model", "protocol", "words"),
    [
        (create_model("M", counts=(dict[str, int], ...)), "openai", '"counts" is a free-form dict'),
        (create_model("M", value=(Any, ...)), "anthropic", "any type"),
        (create_model("M", pair=(tuple[int, str], ...)), "openai", "prefixItems"),
        (RootModel[list[int]], "openai", "root is not an object"),
        (Tree, "anthropic", "recursive"),
        (nested(11), "openai", "10 levels"),
        (create_model("M", n=(Literal[tuple(range(1001))], ...)), "openai", "1000 enum values"),
    ],
)
def test_what_strict_mode_cannot_express_is_named(model, protocol, words):
    with pytest.raises(Inexpressible) as problem:
        StrictRewriter(schema_forms(model).schema, protocol).rewrite()
    assert words in str(problem.value)


def test_a_free_form_dict_is_asked_for_in_the_prompt(server, model):
    server.answer = {"counts": {"a": 1}}
    value, stats = ask(judge_at(server, model), schema=create_model("M", counts=(dict[str, int], ...)))
    assert (value.counts, stats.live, server.requests[0].schema) == ({"a": 1}, 1, None)
    assert "counts" in server.requests[0].system


def test_a_schemas_name_is_made_acceptable():
    assert schema_forms(create_model("Größe[int]" + "x" * 80)).name == "Gr__e_int_" + "x" * 54


def test_a_model_with_no_json_schema_is_a_mistake_in_the_suite():
    class Odd(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        connection: socket.socket

    with pytest.raises(SuiteError, match="Odd has no JSON schema"):
        Judge("openai/m").check_schema(Odd)
