"""Turns a pydantic model into the JSON schema that each provider's strict mode takes, and its errors into words."""

from __future__ import annotations

import json
import re
import threading
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

from evaltui.core.errors import ModelError

Schema = dict[str, Any]

_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_STRUCTURE = {"type", "title", "description", "enum", "const", "$ref", "required", "additionalProperties"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_SIZES = {"minItems", "maxItems", "minLength", "maxLength", "pattern"}
_INEXPRESSIBLE = ("allOf", "not", "if", "prefixItems", "patternProperties", "propertyNames")
_MAX_PROBLEMS = 5
_OPENAI_LIMITS = {"properties": 5000, "levels of nesting": 10, "enum values": 1000}


class SchemaForms:
    """The forms of one pydantic model's schema, each built once."""

    def __init__(self, model: Any) -> None:
        self.schema: Schema = model.model_json_schema()
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", model.__name__)[:64]
        text = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        self.in_words = f"Reply with JSON only, and no other text. It must fit this JSON Schema:\n{text}"
        self.digest = sha256(text.encode(errors="replace")).hexdigest()
        self._strict: dict[str, Schema | None] = {}

    def strict(self, protocol: str) -> Schema | None:
        """The schema for a protocol's strict mode, or None if that mode cannot express it."""
        if protocol not in self._strict:
            try:
                self._strict[protocol] = StrictRewriter(self.schema, protocol).rewrite()
            except Inexpressible:
                self._strict[protocol] = None
        return self._strict[protocol]


_lock = threading.Lock()
_forms: WeakKeyDictionary[type, SchemaForms] = WeakKeyDictionary()


def schema_forms(model: type) -> SchemaForms:
    """The cached forms of a pydantic model's schema. Raises `ModelError` if it has none."""
    with _lock:
        if (forms := _forms.get(model)) is None:
            try:
                forms = _forms[model] = SchemaForms(model)
            except Exception as error:
                cause = str(error).partition("\n")[0]
                name = getattr(model, "__name__", type(model).__name__)
                raise ModelError(
                    f"{name} has no JSON schema: {cause}. Use a pydantic model whose fields JSON can hold."
                ) from error
        return forms


def describe_problems(problems: list[Any]) -> str:
    """The errors of a pydantic `ValidationError`, in words that a model can act on."""
    lines = []
    for problem in problems[:_MAX_PROBLEMS]:
        field = ".".join(map(str, problem["loc"]))
        if problem["type"] == "json_invalid" and not field:
            lines.append(f"it is not valid JSON ({problem['ctx']['error']})")
        elif problem["type"] == "missing":
            lines.append(f'field "{field}" is missing')
        else:
            lines.append(f'field "{field}": {problem["msg"]}' if field else problem["msg"])
    more = len(problems) - _MAX_PROBLEMS
    return "; ".join(lines) + (f"; and {more} more" if more > 0 else "")


class Inexpressible(Exception):
    """Says why a protocol's strict mode cannot take a schema."""


class StrictRewriter:
    """Rewrites a JSON schema into the subset that one protocol's strict mode takes."""

    def __init__(self, schema: Schema, protocol: str) -> None:
        self.root = {key: value for key, value in schema.items() if key != "$defs"}
        self.definitions: Schema = schema.get("$defs", {})
        self.for_openai = protocol == "openai"
        self.rewritten: dict[str, Schema] = {}
        self.open: list[str] = []  # the definitions that are being rewritten, to notice recursion
        self.properties = self.enum_values = 0

    def rewrite(self) -> Schema:
        root = self.root
        if "$ref" in root:  # a recursive model
            root = self.definitions[self._name(root, "the root")]
        if root.get("type") != "object":
            raise Inexpressible("the root is not an object")
        result = self._node(root, "the root")
        if self.for_openai:
            sizes = self.properties, self._depth(result, ()), self.enum_values
            for (what, limit), size in zip(_OPENAI_LIMITS.items(), sizes, strict=True):
                if size > limit:
                    raise Inexpressible(f"it has more than {limit} {what}")
        return result | {"$defs": self.rewritten} if self.rewritten else result

    def _name(self, node: Schema, where: str) -> str:
        name: str = node["$ref"].removeprefix("#/$defs/")
        if name not in self.definitions:
            raise Inexpressible(f"{where} refers to a schema elsewhere")
        return name

    def _reference(self, node: Schema, where: str) -> Schema:
        name = self._name(node, where)
        if name in self.open:
            if not self.for_openai:
                raise Inexpressible(f"{where} is recursive")
            if name not in self.rewritten:
                self.rewritten[name] = {}  # filled in when its rewriting ends
            return {"$ref": node["$ref"]}
        siblings = {key: value for key, value in node.items() if key not in ("$ref", "default")}
        if name in self.rewritten and not siblings:
            return {"$ref": node["$ref"]}
        self.open.append(name)
        result = self._node(self.definitions[name] | siblings, where)
        self.open.pop()
        if not siblings or name in self.rewritten:
            self.rewritten[name] = self.rewritten.get(name) or result
        return result if siblings else {"$ref": node["$ref"]}  # a reference may have no keys beside it

    def _node(self, node: Any, where: str) -> Schema:
        if not isinstance(node, dict) or not node.keys() & {"type", "anyOf", "oneOf", "$ref", "enum", "const"}:
            raise Inexpressible(f"{where} may be of any type")
        if "$ref" in node:
            return self._reference(node, where)
        result: Schema = {}
        notes = []
        for key, value in node.items():
            if key in _INEXPRESSIBLE:
                raise Inexpressible(f"{where} uses {key}")
            if key == "properties":
                self.properties += len(value)
                result[key] = {name: self._node(member, f'"{name}"') for name, member in value.items()}
            elif key == "items":
                result[key] = self._node(value, f"an item of {where}")
            elif key in ("anyOf", "oneOf"):
                result["anyOf"] = [self._node(member, where) for member in value]
            elif self._takes(key, value):
                result[key] = value
            elif key not in ("default", "discriminator"):
                notes.append(f"{key}: {json.dumps(value, ensure_ascii=False)}")  # and enforced here, by pydantic
        self.enum_values += len(node.get("enum", ()))
        if notes:
            result["description"] = f"{node.get('description', '')} ({', '.join(notes)})".lstrip()
        if node.get("type") == "object":
            if "properties" not in node or node.get("additionalProperties"):
                raise Inexpressible(f"{where} is a free-form dict")
            result["additionalProperties"] = False
            if self.for_openai:
                result["required"] = list(node["properties"])
        return result

    def _takes(self, key: str, value: Any) -> bool:
        if key == "format":
            return value in _FORMATS
        if self.for_openai:
            return key in _STRUCTURE or key in _BOUNDS or key in _SIZES
        return key in _STRUCTURE or (key == "minItems" and value in (0, 1))

    def _depth(self, node: Schema, inside: tuple[str, ...]) -> int:
        if "$ref" in node:
            name = self._name(node, "")
            return 0 if name in inside else self._depth(self.rewritten[name], (*inside, name))
        members = [*node.get("properties", {}).values(), *node.get("anyOf", ())]
        members += [node["items"]] if "items" in node else []
        return ("properties" in node) + max((self._depth(member, inside) for member in members), default=0)
