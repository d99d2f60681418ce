"""Validates data against a JSON Schema or a pydantic model. The libraries load on first use."""

import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec

from evaltui.core.errors import SuiteError

_LABEL = r"(?!-)[A-Za-z0-9-]{1,63}(?<!-)"
_POINTER = r"(?:/(?:[^~/]|~[01])*)*"
_EMAIL = r'(?:[^\s@.,:;<>()"]+(?:\.[^\s@.,:;<>()"]+)*|"[^"]+")@(?:[\w-]+(?:\.[\w-]+)*|\[[\w:.]+\])'
# Formats that jsonschema checks only with further packages or, for email, by the @ alone.
_FORMAT_PATTERNS = {
    "byte": r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    "duration": r"P(?!\Z)(?:\d+W|(?:\d+Y)?(?:\d+M)?(?:\d+D)?(?:T(?=\d)(?:\d+H)?(?:\d+M)?(?:\d+(?:\.\d+)?S)?)?)",
    "email": _EMAIL,
    "hostname": rf"(?=.{{1,253}}\Z){_LABEL}(?:\.{_LABEL})*",
    "idn-email": _EMAIL,
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(?:0|[1-9]\d*)(?:#|{_POINTER})",
}
_FORMATS_WITHOUT_RULES = ("binary", "double", "float", "password", "path")  # OpenAPI's and pydantic's hints
_ANNOTATIONS = ("title", "description", "default", "example", "examples", "deprecated", "definitions", "then", "else")


def validator_of(schema: Any) -> Callable[[Any], Iterator[str]]:
    """Return a function that lists the problems of some data. A schema that would not be enforced is refused."""
    if schema is None:
        return lambda data: iter(())
    if hasattr(schema, "model_validate_json"):
        return partial(_model_problems, schema)
    if not isinstance(schema, Mapping):
        raise SuiteError(f"schema must be a JSON Schema dict or a pydantic model class, not {schema!r}.")
    from jsonschema import SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    kind, formats = validator_for(schema), _format_checker()
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise SuiteError(f"the JSON Schema is not valid at {error.json_path}: {error.message}.") from None
    keywords = {*kind.VALIDATORS, "exclusiveMinimum", "exclusiveMaximum", "minContains", "maxContains"}
    if keywords.isdisjoint(schema) and any(key not in _ANNOTATIONS and not key.startswith("$") for key in schema):
        raise SuiteError(
            f"the JSON Schema has only the keys {', '.join(schema)}, so any JSON would fit it. "
            'Write one such as {"type": "object", "required": ["city"]}.'
        )
    for part in _subschemas(schema):
        _refuse_unenforced(part, keywords, formats.checkers)
    validator = kind(schema, registry=Registry(), format_checker=formats)  # an empty registry fetches no $ref
    return lambda data: (f"{error.json_path}: {error.message}" for error in validator.iter_errors(data))


def _subschemas(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    from referencing.jsonschema import DRAFT202012, specification_with

    specification = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    pending: list[Any] = [schema]
    while pending:
        if isinstance(part := pending.pop(), Mapping):
            yield part
            pending += specification.subresources_of(part)


def _refuse_unenforced(schema: Mapping[str, Any], keywords: set[str], formats: Mapping[str, Any]) -> None:
    """Raise at a format that has no checker or a misspelt keyword, both of which jsonschema would pass over."""
    if (name := schema.get("format")) is not None and name not in (*formats, *_FORMATS_WITHOUT_RULES):
        raise SuiteError(
            f'the JSON Schema has the format "{name}", which cannot be checked. '
            f'Use "pattern" in its place, or one of {", ".join(sorted(formats))}.'
        )
    for key in schema.keys() - keywords:
        if not key.startswith("x-") and (close := get_close_matches(key, keywords, 1, 0.8)):
            raise SuiteError(f'the JSON Schema has the unknown keyword "{key}". Did you mean "{close[0]}"?')


def _format_checker() -> Any:
    """Return a checker of the newest draft's formats, for a schema of any draft."""
    from jsonschema import Draft202012Validator, FormatChecker

    checker = FormatChecker(())
    checker.checkers.update(Draft202012Validator.FORMAT_CHECKER.checkers)

    def add(name: str, kind: type, test: Callable[[Any], Any]) -> None:
        checker.checks(name)(lambda value: not isinstance(value, kind) or bool(test(value)))

    def is_iri(uri_format: str, text: str) -> bool:
        return checker.conforms(re.sub(r"[^\x00-\x7f]+", lambda found: quote(found[0]), text), uri_format)

    for name, pattern in _FORMAT_PATTERNS.items():
        add(name, str, partial(re.fullmatch, pattern))
    add("iri", str, partial(is_iri, "uri"))
    add("iri-reference", str, partial(is_iri, "uri-reference"))
    add("int32", int, lambda number: -(2**31) <= number < 2**31)
    add("int64", int, lambda number: -(2**63) <= number < 2**63)
    return checker


def _model_problems(model: Any, data: Any) -> Iterator[str]:
    from pydantic import ValidationError

    try:
        model.model_validate_json(msgspec.json.encode(data), strict=True)
    except ValidationError as error:
        yield from (f"{'.'.join(map(str, ('$', *problem['loc'])))}: {problem['msg']}" for problem in error.errors())
