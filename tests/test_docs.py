"""Each page's examples run, top to bottom, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from evaltui.cli.arguments import run_parser
from evaltui.tui import keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "sample_suites/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in text_of(page)], ids=name_of)
def test_the_examples_run(page, project):
    script = []
    project.write("shopbot.py", "def chat(message, history): ...")  # the reader's own agent
    for language, title, code in BLOCK.findall(text_of(page)):
        if title:
            project.write(title, code)
        if language == "python":
            script.append(code)
    project.write("page.py", "\n".join(script))
    # Nothing listens on port 1, so an example that called a provider would fail.
    nowhere = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"), "http://127.0.0.1:1")
    environment = project.environment | nowhere | dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "none")
    ran = subprocess.run([sys.executable, "page.py"], cwd=project.root, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    if list(project.root.glob("**/*_suite.py")):
        project.environment = environment
        planned = project.command("--dry-run")
        assert planned.code == 0, planned.text


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", text_of(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_flag_is_in_the_manual():
    flags = set(re.findall(r"--[a-z-]+", run_parser().format_help())) - {"--help", "--version"}
    assert {flag for flag in flags if flag not in text_of(ROOT / "docs/reference/command-line.md")} == set()


def test_the_keys_in_the_guide_are_bound():
    rows = re.findall(r"^\| (`.*?) \|", text_of(ROOT / "docs/guides/dashboard.md"), re.MULTILINE)
    named = {key.strip("`") for row in rows for key in row.split(", ")}
    assert named and named <= {shown for group in keys.GROUPS.values() for key in group for shown in key.shown}


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"]({name_of(page)})" not in text_of(ROOT / "README.md")] == []


def test_the_documented_settings_are_valid(project):
    [settings] = [
        code
        for language, _, code in BLOCK.findall(text_of(ROOT / "docs/reference/command-line.md"))
        if language == "toml"
    ]
    project.write("pyproject.toml", settings)
    project.command("init", "evals")
    assert project.command().code == 0
    assert (project.root / "reports/evals.xml").exists()
