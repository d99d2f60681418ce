"""The JSON Schema of the report: `python -m evaltui.reports.schema > docs/report.schema.json`."""

import json
from typing import Any

import msgspec

from evaltui.analysis.comparison import RunComparison
from evaltui.results.report_records import SCHEMA_VERSION, RunReport


def report_schema() -> dict[str, Any]:
    (root, comparison), definitions = msgspec.json.schema_components([RunReport, RunComparison])
    definitions["RunComparison"]["properties"] |= {"regressed": {"type": "boolean"}, "complete": {"type": "boolean"}}
    fields = definitions["RunReport"]["properties"]
    fields["schema"] = {"const": SCHEMA_VERSION}
    fields["comparison"] = {"anyOf": [comparison, {"type": "null"}], "default": None}
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, "title": "evaltui report", **root, "$defs": definitions}


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=1))
