from evaltui import Case, checks, run_evals_sync
from evaltui.analysis.labelled_outputs import item_digest
from evaltui.presentation.tree import ChangedField
from tests.media.samples import CAT, DOG, data_url, encoded

SUITE = f"""
from evaltui import Case, Suite, checks
data = [Case(input="{data_url(CAT)}"), Case(input={{"photo": {DOG!r}}})]
suite = Suite(name="photos", data=data, target=lambda given: given, gates=[checks.includes("cat")])
"""


def test_no_text_report_holds_base64(project):
    project.write("photos_eval.py", SUITE)
    finished = project.run("photos_eval.py", "--markdown", "report.md", "--junit", "report.xml")
    ids = [item["id"] for item in finished.suite["items"]]
    assert all(id.startswith("image-png-1-kb-") for id in ids)
    files = [(project.root / name).read_text() for name in ("report.md", "report.xml")]
    for text in (finished.text, *files, *(project.command("show", "-k", id).text for id in ids)):
        assert "[image/png, 1 KB]" in text
        assert "iVBOR" not in text
    assert finished.suite["items"][1]["output"] == {"photo": data_url(DOG)}
    assert project.run("photos_eval.py", "-k", encoded(CAT)[100:110]).code == 2


def test_two_images_of_one_size_differ_in_a_diff_and_for_a_label():
    changed = ChangedField("output", data_url(CAT), data_url(DOG))
    assert changed.before != changed.value
    assert changed.value.startswith("[image/png, 1 KB")
    data = [Case(id=id, input="Draw.", output=image) for id, image in (("a", CAT), ("b", DOG))]
    items = run_evals_sync(data=data, gates=[checks.excludes("sorry")]).items
    assert len(set(map(item_digest, items))) == 2
