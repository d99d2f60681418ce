"""A watch follows the label file, and calls no target for it."""


def labels_of(finished):
    return finished.suite.get("calibration", {}).get("tone", {}).get("labels")


def test_labels_that_arrive_are_scored_and_a_bad_row_is_shown_until_mended(desk, rows):
    with desk.watch() as watching:
        assert labels_of(watching.next()) is None
        desk.label(rows)
        watching.until(lambda finished: labels_of(finished) == 50)
        assert desk.target_calls == 6
        desk.label([*rows, {**rows[0], "label": "maybe"}])
        assert "desk.labels.jsonl:51" in watching.until(lambda finished: finished.code == 2).text
        desk.label(rows[:40])
        watching.until(lambda finished: labels_of(finished) == 40)
    assert len(desk.server.requests) == 56


def test_a_changed_label_on_a_scored_output_changes_the_reported_verdict(desk, rows):
    desk.suite("scorers=[tone], metrics=[Threshold(metrics.agreement(tone), min=0.5)]")
    desk.label(rows)
    with desk.watch() as watching:
        assert watching.next().suite["verdict"] == "passed"
        desk.label([{**row, "label": not row["label"]} for row in rows])
        assert watching.next().suite["verdict"] == "scored"
    assert (desk.target_calls, len(desk.server.requests)) == (6, 56)
