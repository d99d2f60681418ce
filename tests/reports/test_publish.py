import json
import os

import pytest

from evaltui.core.errors import UsageError
from evaltui.core.settings import Settings
from evaltui.reports.destinations import write_file
from evaltui.reports.publish import check_destinations, publish
from tests.support import states

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and devices")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)


def test_one_report_that_fails_does_not_stop_the_others(tmp_path):
    (tmp_path / "file").touch()
    problems = publish(states.varied_run(), Settings(json="file/r.json", junit="new/deep/r.xml", markdown="r.md"))
    assert len(problems) == 1
    assert "--json report could not be written to file/r.json" in problems[0]
    assert (tmp_path / "new/deep/r.xml").read_text("utf-8").endswith("</testsuites>\n")
    assert "evaltui: failed" in (tmp_path / "r.md").read_text("utf-8")


def test_a_write_that_breaks_off_keeps_the_old_report(tmp_path):
    def chunks():
        yield b"new"
        raise KeyboardInterrupt

    (tmp_path / "r.json").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_file("r.json", chunks())
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"r.json": "old"}


@posix_only
def test_a_link_stays_a_link_and_its_file_keeps_its_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    write_file("link", [b"new"])
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)


@posix_only
def test_a_named_pipe_is_written_to():
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_file("pipe", [b"new"])
        assert reader.read() == b"new"


@pytest.mark.parametrize("path", ["-", pytest.param("/dev/stdout", marks=posix_only)])
def test_a_report_on_the_standard_output_stays_whole(path, capfd, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    assert publish(states.varied_run(), Settings(json=path)) == []
    out, err = capfd.readouterr()
    assert json.loads(out)["verdict"] == "failed"
    assert err.startswith("::error ")


def test_github_gets_a_step_summary_after_what_is_there(tmp_path, capsys, monkeypatch):
    (tmp_path / "summary").write_text("earlier")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary")
    assert publish(states.varied_run(), Settings()) == []
    assert (tmp_path / "summary").read_text("utf-8").startswith("earlier\n## ❌ evaltui: failed")
    assert capsys.readouterr().out.startswith("::error file=")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (Settings(json="."), "is a folder"),
        (Settings(json="new/"), "is a folder"),
        (Settings(json="file/r.json"), "cannot be written"),
        (Settings(json="r", junit="./r"), "--json and --junit both name"),
        (Settings(junit="file", baseline="file"), "--baseline and --junit both name"),
        (Settings(json="file", baseline="file", filter="x"), "--baseline and --json both name"),
        (Settings(json="support_suite.py"), "names a Python file"),
    ],
)
def test_a_bad_destination_is_refused_before_the_run(settings, cause, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=cause):
        check_destinations(settings)


def test_the_check_leaves_nothing_behind():
    check_destinations(Settings(json="new/r.json", baseline="new/r.json", junit=os.devnull, markdown=os.devnull))
    assert os.listdir() == []
