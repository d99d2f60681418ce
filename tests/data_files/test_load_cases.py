import csv
import json
import runpy

import pytest

from evaltui import Case, Run, SuiteError, Turn, datasets, load_cases
from evaltui.scoring.run import private_run

CLEAN = 'id,input,ground_truth,expected_tool\n007,"Où est le café, près de l’église ?",no,find\nb,"One\ntwo",1.10,\n'
EXPECTED = [
    Case("Où est le café, près de l’église ?", "007", "no", metadata={"expected_tool": "find"}),
    Case("One\ntwo", "b", "1.10", metadata={"expected_tool": None}),
]
ROWS = [{"id": c.id, "input": c.input, "ground_truth": c.ground_truth, **c.metadata} for c in EXPECTED]
YAML = """\
- id: 007
  input: Où est le café, près de l’église ?
  ground_truth: no
  expected_tool: find
- id: b
  input: |-
    One
    two
  ground_truth: 1.10
  expected_tool:
"""


@pytest.fixture
def load(tmp_path):
    def load(name, content, *args, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_cases(tmp_path / name, *args, **options)

    return load


def separated_by(mark):
    return CLEAN.replace(",", mark).replace(f"café{mark}", "café,")


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n"),
    "mac.CSV": CLEAN.replace("\n", "\r"),
    "unicode.txt": separated_by("\t").encode("utf-16"),
    "tabs.tsv": separated_by("\t"),
    "semicolons.csv": separated_by(";"),
    "hint.csv": "sep=;\n" + separated_by(";"),
    "padded.csv": separated_by(", "),
    "headers.csv": CLEAN.replace("id,input,ground_truth,expected_tool", "ID , Input,Ground Truth,EXPECTED TOOL "),
    "title.csv": "Messages,,,\nExported,today,,\n,,,\n" + CLEAN,
    "empty-rows.csv": CLEAN.replace("find\n", "find\n\n,,,\n  \n") + ",,,\n",
    "empty-column.csv": CLEAN.replace("tool\n", "tool,\n").replace("find\n", "find,\n").replace("10,", "10,,"),
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "smoke", "cases": ROWS}),
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)).encode("utf-16"),
    "list.yaml": YAML,
    "wrapped.yml": "---\ncases:\n" + YAML,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(load, name):
    assert load(name, SAVED[name]) == EXPECTED


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("title.csv", [5, 6]),
        ("empty-rows.csv", [2, 6]),
        ("list.json", [2, 8]),
        ("lines.jsonl", [1, 3]),
        ("wrapped.yml", [3, 7]),
    ],
)
def test_each_case_knows_its_line(load, tmp_path, name, lines):
    assert [case.where for case in load(name, SAVED[name])] == [(str(tmp_path / name), line) for line in lines]


def test_the_path_is_relative_to_the_calling_file(tmp_path):
    (tmp_path / "cases.csv").write_text("input\nHi\n")
    (tmp_path / "a_suite.py").write_text("from evaltui import load_cases\ncases = load_cases('cases.csv')")
    assert runpy.run_path(str(tmp_path / "a_suite.py"))["cases"] == [Case("Hi")]


def test_a_long_cell_leaves_the_limit_of_csv_as_it_was(load):
    limit = csv.field_size_limit()
    assert len(load("long.csv", "input\n" + "words " * 30_000 + "end\n")[0].input) == 180_003
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["€5", "Acme™", "naïve", "ZÃ¼rich", "+AGE-", "東京 😀"])
def test_unicode_needs_no_encoding(load, encoding, text):
    assert load("a.csv", f"input\n{text}\n".encode(encoding))[0].input == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(("cp1252", "naïve"), ("cp1252", "£20"), ("mac_roman", "Zürich"), ("cp1251", "Москва"), ("cp932", "東京")),
        *(("cp1250", "Łódź"), ("cp1250", "před"), ("cp1254", "yarın"), ("cp1257", "ačiū"), ("cp1251", "iPhone и iPad")),
    ],
)
def test_a_code_page_that_is_in_doubt_is_not_guessed(load, encoding, text):
    content = f"input\r\nplain\r\n{text}\r\n".encode(encoding)
    with pytest.raises(SuiteError, match=r'a.csv:3: the text is not valid utf-8.*encoding="cp1252"'):
        load("a.csv", content)
    assert load("a.csv", content, encoding=encoding)[1].input == text


def test_cells_stay_intact(load):
    cases = load("a.csv", 'input,context\n{"a":""},[1] A source\n"  say ""hi""\n\nnow ",[draft]\n5" disk ,NULL\n')
    assert [(case.input, case.context) for case in cases] == [
        ('{"a":""}', "[1] A source"),
        ('  say "hi"\n\nnow ', "[draft]"),
        ('5" disk', "NULL"),
    ]


def test_lists_in_cells(load):
    content = 'turns;context;expected_trajectory;Answer\n["a", {"input": "b"}];["x", "y"];["find"];{"n": 1}\n'
    [case] = load("a.csv", content, {"ground_truth": "answer"}, json_columns=["Answer"])
    assert case == Case(
        turns=[Turn("a"), Turn("b")], context=["x", "y"], expected_trajectory=["find"], ground_truth={"n": 1}
    )


def test_mapped_columns(load):
    [case] = load("a.csv", "Question,input,output\nq,old,x\n", {"input": "question", "id": "Question", "output": None})
    assert case == Case("q", "q", metadata={"input": "old", "output": "x"})


def test_any_spelling_finds_an_extra_column(load):
    [case] = load("a.csv", "input,Expected Tool\nq,find\n")
    metadata = private_run(Run(output="a", metadata=case.metadata)).metadata
    assert metadata["Expected Tool"] == metadata["expected_tool"] == metadata.get("expectedTool") == "find"
    assert "Expected Tool" in metadata and "tool" not in metadata


def test_rows_that_the_dashboard_appends(load):
    row = {"id": 7, "input": {"q": 1}, "ground_truth": 0, "context": ["c"], "metadata": {"Tag": "x"}, "note": "n"}
    assert load("a.jsonl", json.dumps(row)) == [Case({"q": 1}, "7", 0, ["c"], metadata={"Tag": "x", "note": "n"})]


def test_yaml_types_and_aliases(load):
    content = (
        "- &a {input: 12:30, ground_truth: {n: 12.50, ok: true, on: 2024-01-02, zip: 01067}}\n- {<<: *a, input: 4}"
    )
    truth = {"n": 12.5, "ok": True, "on": "2024-01-02", "zip": "01067"}
    assert load("a.yaml", content) == [Case("12:30", ground_truth=truth), Case(4, ground_truth=truth)]


ALIASES = "- input: &a0 [x, x]\n" + "".join(f"- input: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BROKEN = [
    ("a.csv", 'id,input\na,"x\ny"\nb,Hello, world\n', 4, "3 cells, but the header has 2"),
    ("a.csv", "id,input,ground_truth\na,Hello, world,\n", 2, "4 cells"),
    ("a.csv", "id,input,\na,Hello, world\n", 2, "no name"),
    ("a.csv", "input,ground_truth\nOne\ntwo,x\n", 2, "line break"),
    ("a.csv", 'id,input\na,"open\nb,x\n', 2, "never closed"),
    ("a.csv", 'id,input\na,"Hi" she said\n', 2, "after its closing quote"),
    ("a.csv", "id,input\na,\n", 2, "has no input"),
    ("a.csv", "id,input\na,x\na,y\n", 3, "already on line 2"),
    ("a.csv", "input,Input\na,b\n", 1, "two columns"),
    ("a.csv", "Title\nQuestion,Answer\na,b\n", 2, '"Question", "Answer"'),
    ("a.csv", "a,x\nid,input\nz,y\n", 2, "look like cases"),
    ("a.csv", "id,input\na,x\nid,input\n", 3, "repeats the header"),
    ("a.csv", "input,context\nq,\"['a', 'b\"\n", 2, "must hold JSON"),
    ("a.csv", "inputs\n" + "[" * 100_000, 2, "nested"),
    ("a.csv", 'input;context\nq;["a", "cut off\n', 2, "must hold JSON"),
    ("a.csv", 'input;context\nq;["a",\xa0"b"]\n', 2, "no-break"),
    ("a.yaml", "- id: a\n\tinput: b\n", 2, "not tabs"),
    ("a.csv", "input\n", 1, "no cases"),
    ("a.csv", b"PK\x03\x04" + bytes(range(256)), 3, "not valid utf-8"),
    ("a.jsonl", "", 1, "no cases"),
    ("a.jsonl", '{"input": "a"}\n{"input": "b"\n{"input": "c"}', 2, "not valid JSON"),
    ("a.jsonl", '{"input": "a"}\n{"input": "b", "input": "c"}', 2, "twice"),
    ("a.jsonl", '{"input": "a"}\n{"inptu": "b"}', 2, "has no input"),
    ("a.jsonl", '{"input": "a"}\nnull', 2, "not null"),
    ("a.jsonl", '{"question": "a"}', 1, "no input column"),
    ("a.jsonl", '{"input": ' + "[" * 60 + "]" * 60 + "}", 1, "nested"),
    ("a.jsonl", '{"input": "a", "x": 1, "metadata": {"x": 2}}', 1, "both a column"),
    ("a.json", '[\n{"input": "a"}\n{"input": "b"}]', 3, "is missing"),
    ("a.json", '[\n{"input": "a"},', 2, "ends early"),
    ("a.json", '{"easy": [{"input": "a"}], "hard": [{"input": "b"}]}', 1, "no input column"),
    ("a.yaml", "- input: a\n  input: b\n", 2, "twice"),
    ("a.yaml", "- input: a\n- input: Where is order #123?\n", 2, "in quotes"),
    ("a.yaml", "- input: a\n- input: Note: b\n", 2, "not valid YAML"),
    ("a.yaml", "- input: !important news\n", 1, "tag"),
    ("a.yaml", "- input: " + "word " * 40 + "\n- input: \x1b\n", 2, "control"),
    ("a.yaml", "- input: &a [*a]\n", 1, "anchor"),
    ("a.yaml", "[" * 100_000, 1, "nested"),
    ("a.yaml", ALIASES, 24, "aliases"),
]


@pytest.mark.parametrize(("name", "content", "line", "cause"), BROKEN, ids=[f"{row[0]} {row[3]}" for row in BROKEN])
def test_what_is_broken_gets_its_file_line_and_cause(load, tmp_path, name, content, line, cause):
    with pytest.raises(SuiteError, match=cause) as raised:
        load(name, content)
    assert raised.value.where == (str(tmp_path / name), line)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.xlsx", {}, "cannot be read as a workbook"),
        ("a.numbers", {}, "as .xlsx or CSV"),
        ("a.csv", {"sheet": "A"}, "for workbooks"),
        ("a.csv", {"columns": {"Question": "input"}}, "field comes first"),
        ("a.csv", {"columns": {"ground_truth": "Answer"}}, 'no column "Answer"'),
        ("a.csv", {"json_columns": ["truth"]}, "no such column"),
        ("a.csv", {"separator": "::"}, "one character"),
        ("a.csv", {"encoding": "klingon"}, "no encoding"),
        ("a.csv", {"encoding": "ascii"}, r"a.csv:2: the text is not valid ascii"),
    ],
)
def test_wrong_arguments(load, name, options, cause):
    with pytest.raises(SuiteError, match=cause):
        load(name, CLEAN, **options)


def test_a_missing_file_points_at_the_call():
    with pytest.raises(SuiteError, match="there is no file") as raised:
        load_cases("missing.csv")
    assert raised.value.where.file == __file__


@pytest.mark.parametrize(("limit", "cause"), [("MAX_BYTES", "over the limit"), ("MAX_CASES", "more than 1 cases")])
def test_limits(load, monkeypatch, limit, cause):
    monkeypatch.setattr(datasets, limit, 1)
    with pytest.raises(SuiteError, match=cause):
        load("a.csv", CLEAN)
