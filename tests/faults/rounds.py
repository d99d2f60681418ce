"""One round: a run that gets a signal, then `--resume` and perhaps `--replay`, with every check after each."""

import signal
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.faults import checks
from tests.faults.command import Command, processes_in
from tests.faults.judge import KEY, FaultyJudge
from tests.faults.model import FaultyModel
from tests.faults.plan import CONCURRENCY, ITEMS
from tests.faults.suites import write_suite
from tests.support.project import Project

PATIENCE = 60


def _wait(condition, problem, pause=0.005):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, problem
        time.sleep(pause)


class Round:
    """`play` raises `AssertionError` for a broken promise, and else returns what it saw."""

    def __init__(self, plan, folder):
        self.plan = plan
        self.judge, self.model = FaultyJudge(plan), FaultyModel(plan)
        environment = {**self.judge.server.environment, "OPENAI_API_KEY": KEY, "TERM": "xterm-256color"}
        self.project = Project(folder, environment)
        self.events = folder / "events.log"
        self.events.touch()
        self.recording = folder / "recording.jsonl"
        self.recording_flags = ["--record", self.recording] if plan.all_features else []
        self.seen = {}
        write_suite(self.project, plan, self.events, self.model.server.url)

    def play(self):
        with self.judge.server, self.model.server:
            saved = self._run_and_signal()
            self._resume(saved)
            if self.plan.all_features:
                self._replay()
        return self.seen

    def _may_pass(self):
        return self.plan.failing is None and len(self.judge.delivered) == ITEMS

    def _noted(self, event):
        lines = (line.split() for line in self.events.read_text().splitlines())
        return Counter(int(item.partition("-")[2]) for kind, item in lines if kind == event)

    def _target_calls(self):
        """Those that cost money, by item."""
        return self.model.answered.copy() if self.plan.all_features else self._noted("called")

    def _saved_calls(self, saved):
        return saved.recordings if self.plan.all_features else saved.outputs

    def _run_and_signal(self):
        plan, reports = self.plan, self.project.outside / "first"
        arguments = {"watch": ["--headless", "--watch"], "dashboard": []}.get(plan.mode, ["--headless"])
        arguments += ["--timeout", 2 if plan.trouble == "stall" else 10 * PATIENCE, *_report_flags(reports)]
        arguments += [] if plan.stays_open else self.recording_flags
        command = Command(self.project, arguments, terminal=plan.mode != "pipe")
        try:
            self._signal(command, reports / "report.md")
            self.judge.server.hold()  # so that an orphan cannot finish its run and slip away
            _wait(lambda: not processes_in(self.project.root), "orphan: a process outlived the command", 0.05)
        finally:
            for process in processes_in(self.project.root):
                with suppress(psutil.Error):
                    process.kill()
            left_changed = command.close()
        code = command.process.returncode
        self.seen.update(code=code, left_changed=left_changed)
        assert not left_changed, f"terminal not restored: {left_changed}"
        if not self._may_pass():
            assert code != 0 or self.seen.get("quit"), "false pass: exit code 0"
            assert plan.mode == "dashboard" or "PASSED" not in command.screen, "false pass: on the screen"
        checks.no_key_in(command.screen.encode(), "the output")
        checks.no_key_in_files(self.project.outside)
        report = checks.reports_are_true(reports, plan, self.judge.delivered, self._may_pass())
        if plan.moment == "request" and (plan.victim, plan.signal) != ("parent", signal.SIGKILL):
            assert report is not None, "lost work: no report was written"
        saved = checks.stores_are_sound(self.project)
        checks.history_opens(self.project, self._may_pass())
        self._count_unsaved(saved)
        if plan.victim == "parent" and plan.signal != signal.SIGKILL:
            left = self._noted("set-up") - self._noted("torn-down")
            assert not left, f"not torn down: the fixtures of {sorted(left)}"
        return saved

    def _signal(self, command, last_report):
        plan, judge = self.plan, self.judge
        moments = {
            "start-up": lambda: command.find("worker" if plan.victim == "worker" else "fork server"),
            "request": judge.reached.is_set,
            "ending": lambda: len(judge.delivered) >= ITEMS - (plan.trouble is not None),
        }

        def over():
            return command.ended or last_report.exists()

        _wait(lambda: moments[plan.moment]() or over(), "hang: before the signal")
        time.sleep(plan.delay)
        self.seen["hit"] = False
        if not command.ended and (victim := command.find(plan.victim)):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal(plan.signal)
                self.seen["hit"] = True
        if plan.victim == "parent":
            judge.server.hold()  # a run that ignores the signal must not end by finishing
        elif plan.stays_open:
            _wait(over, "hang: the run never ended")
            assert not command.ended, f"lost work: watching ended with its {plan.victim}: {command.screen[-2000:]}"
            self.seen["quit"] = plan.mode == "dashboard"
            command.press("q") if plan.mode == "dashboard" else command.process.send_signal(signal.SIGINT)
        _wait(lambda: command.ended, "hang: the command never ended")

    def _count_unsaved(self, saved):
        """Only what was in flight may be lost."""
        replies = len(self.judge.delivered - saved.replies)
        outputs = len(self._target_calls().keys() - self._saved_calls(saved))
        self.seen.update(delivered=len(self.judge.delivered), unsaved_replies=replies, unsaved_outputs=outputs)
        if self.plan.trouble != "stall":  # under its short time-out, a busy machine gives up on good replies too
            assert replies <= CONCURRENCY, f"lost work: {replies} replies were not saved"
            in_batches = not (self.plan.target_seconds or self.plan.all_features)
            assert outputs <= CONCURRENCY or in_batches, f"lost work: {outputs} outputs were not saved"

    def _resume(self, saved):
        judge, reports = self.judge, self.project.outside / "resumed"
        called = self._target_calls()
        judge.troubled = False
        judge.server.release()
        _wait(lambda: not judge.server.in_flight, "the judge is stuck")
        asked, labels_asked = judge.asked.copy(), judge.labels_asked.copy()
        resumed = self.project.command("--headless", "--resume", *self.recording_flags, *_report_flags(reports))
        twice = saved.replies.intersection(judge.asked - asked)
        assert not twice, f"paid twice: {len(twice)} saved replies"
        twice = saved.labels.intersection(judge.labels_asked - labels_asked)
        assert not twice, f"paid twice: {len(twice)} saved judgements of labels"
        twice = self._saved_calls(saved).intersection(self._target_calls() - called)
        assert not twice, f"paid twice: {len(twice)} saved outputs"
        assert resumed.code != 0 or self._may_pass(), "false pass: exit code 0 after --resume"
        report = checks.reports_are_true(reports, self.plan, judge.delivered, self._may_pass())
        assert report and report["complete"], f"lost work: --resume did not finish: {resumed.text}"
        assert resumed.code == (self.plan.failing is not None), f"false pass: exit code {resumed.code} after --resume"
        _wait(lambda: not processes_in(self.project.root), "orphan: after --resume", 0.05)
        checks.no_key_in(resumed.text.encode(), "the output of --resume")
        checks.no_key_in_files(self.project.outside)
        saved = checks.stores_are_sound(self.project)
        saved_counts = len(saved.replies), len(self._saved_calls(saved))
        assert saved_counts == (ITEMS, ITEMS), f"lost work: a finished run saved {saved_counts} calls"

    def _replay(self):
        reports, servers = self.project.outside / "replayed", (self.judge.server, self.model.server)
        requests = [len(server.requests) for server in servers]
        del self.project.environment["OPENAI_API_KEY"]
        replayed = self.project.command("--headless", "--replay", self.recording, *_report_flags(reports))
        assert [len(server.requests) for server in servers] == requests, "paid twice: under --replay"
        report = checks.reports_are_true(reports, self.plan, self.judge.delivered, self._may_pass())
        assert report and report["complete"], f"lost work: --replay did not finish: {replayed.text}"
        assert replayed.code == (self.plan.failing is not None), f"false pass: exit code {replayed.code} of --replay"


def _report_flags(folder):
    return ["--json", folder / "report.json", "--junit", folder / "report.xml", "--markdown", folder / "report.md"]
