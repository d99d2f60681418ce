"""Labels through the real command."""

import json

import pytest

BOUNDED = "scorers=[tone], metrics=[Threshold(metrics.agreement(tone), min=0.5)]"


def cells(found):
    return found["tp"], found["fn"], found["fp"], found["tn"]


def test_a_run_scores_labelled_outputs_once_and_calls_no_target_for_them(desk, rows):
    desk.suite(BOUNDED)
    desk.label([{**row, "note": "NOTE-TEXT", "by": "Ann"} for row in rows])
    finished = desk.run()
    found = finished.suite["calibration"]["tone"]
    assert (finished.code, finished.suite["verdict"], desk.target_calls) == (0, "passed", 6)
    assert (found["labels"], *cells(found), found["tpr"], found["tnr"]) == (50, 36, 4, 3, 7, 0.9, 0.7)
    assert found["kappa"] == finished.suite["metrics"]["agreement(tone)"] == pytest.approx(0.5783, abs=1e-4)
    assert found["tpr_interval"] == pytest.approx([0.7695, 0.9604], abs=1e-4)
    assert found["tnr_interval"] == pytest.approx([0.3968, 0.8922], abs=1e-4)
    assert 10 < found["held_out"]["labels"] < 40
    assert found["corrected"] is None
    assert finished.suite["summary"]["total_items"] == len(finished.suite["items"]) == 6
    assert not any("NOTE-TEXT" in json.dumps(request.body) for request in desk.server.requests)
    assert desk.run().suite["calibration"]["tone"] == found
    assert len(desk.server.requests) == 56


def test_a_judge_that_stops_agreeing_misses_the_threshold(desk, rows):
    desk.suite(BOUNDED)
    desk.label(rows)
    finished = desk.run("--strict", "--judge", "openai/lax")
    assert (finished.code, finished.suite["metrics"]) == (1, {"agreement(tone)": 0})


def test_a_bounded_agreement_without_labels_is_incomplete(desk):
    desk.suite(BOUNDED)
    finished = desk.run()
    assert finished.code == 3
    assert "tone has no labels" in finished.text


def test_errors_on_the_hard_outputs_do_not_raise_agreement(desk, rows):
    desk.suite(BOUNDED)
    desk.label([{**row, "output": f"garble {n}"} if 36 <= n < 45 else row for n, row in enumerate(rows)])
    finished = desk.run()
    found = finished.suite["calibration"]["tone"]
    assert (*cells(found), found["errors"]) == (36, 4, 5, 5, 9)
    assert finished.code == 3
    assert "no verdict on 9 labelled outputs" in finished.text


def test_the_cap_on_judge_calls_covers_labelled_outputs(desk, rows):
    desk.suite(BOUNDED)
    desk.label(rows)
    assert desk.run("--max-judge-calls", 20).code == 3
    assert len(desk.server.requests) == 20


def test_merged_shards_give_the_calibration_of_a_whole_run(desk, rows):
    desk.suite(BOUNDED, cases=2)
    desk.label(rows)
    for number in (1, 2, 3):
        assert desk.command("--headless", "--shard", f"{number}/3", "--json", f"../{number}.json").code == 0
    assert len(desk.server.requests) == 52
    assert desk.command("merge", "../1.json", "../2.json", "../3.json", "--json", "../all.json").code == 0
    merged, whole = json.loads((desk.outside / "all.json").read_text())["suites"][0], desk.run().suite
    assert (merged["calibration"], merged["metrics"]) == (whole["calibration"], whole["metrics"])

    desk.label(rows[1:])
    desk.command("--headless", "--shard", "1/3", "--json", "../1.json")
    assert "differ in the labels" in desk.command("merge", "../1.json", "../2.json", "../3.json").text


def test_calibrate_calls_no_target_and_lists_only_the_tuning_part(desk, rows):
    desk.label(rows)
    finished = desk.command("calibrate")
    assert (finished.code, desk.target_calls, len(desk.server.requests)) == (0, 0, 50)
    assert "0.90 [0.77, 0.96]" in finished.stdout
    held_out = desk.run().suite["calibration"]["tone"]["held_out"]
    assert finished.stdout.count("wrongly") == 7 - held_out["fn"] - held_out["fp"] < 7


def test_calibrate_ranks_judges_and_names_the_cheapest_good_one(desk, rows):
    desk.label(rows)
    prices = {"big": 10, "small": 1, "lax": 0.1}
    listed = "".join(f'"openai/{name}" = {{input = {price}, output = {price}}}\n' for name, price in prices.items())
    desk.write("pyproject.toml", f"[tool.evaltui.prices]\n{listed}")
    for _ in ("live", "cached"):
        text = desk.command("calibrate", *(f"--judge=openai/{name}" for name in ("lax", "big", "small"))).stdout
        assert text.index("openai/small") < text.index("openai/big") < text.index("openai/lax")
        assert "worse than the best" in next(line for line in text.splitlines() if "openai/lax" in line)
        assert "from the best: openai/small" in text
    assert len(desk.server.requests) == 150


def test_calibrate_without_labels_says_how_to_get_some(desk):
    finished = desk.command("calibrate")
    assert (finished.code, "no suite has labels" in finished.stderr) == (2, True)


def test_each_report_says_how_far_the_judge_agrees(desk, rows):
    assert "no labels" in desk.run().stdout
    desk.label(rows)
    assert "6 items and 50 labelled outputs  up to 56 judge calls" in desk.command("--dry-run").stdout
    printed = desk.run("--markdown", "../report.md", "--junit", "../report.xml").stdout
    written = [(desk.outside / name).read_text(encoding="utf-8") for name in ("report.md", "report.xml")]
    for text in (printed, desk.command("show", "--headless").stdout, *written):
        assert "kappa 0.58 [" in text


def test_variants_share_one_file_and_pay_for_it_once(desk, rows):
    desk.suite(BOUNDED + ", variants={name: answer for name in 'abc'}", cases=1)
    desk.label(rows)
    suites = desk.run().report["suites"]
    assert [cells(suite["calibration"]["tone"]) for suite in suites] == [(36, 4, 3, 7)] * 3
    assert sum("reply" not in request.prompt for request in desk.server.requests) == 50
    assert desk.command("calibrate").stdout.count("desk · tone") == 1


def test_a_recording_holds_the_judgements_of_labelled_outputs(desk, rows):
    desk.suite(BOUNDED)
    desk.label(rows)
    recorded = desk.run("--record", "../replies.jsonl").suite["calibration"]
    assert desk.command("clean").code == 0
    replayed = desk.run("--replay", "../replies.jsonl")
    assert (replayed.code, replayed.suite["calibration"], len(desk.server.requests)) == (0, recorded, 56)
