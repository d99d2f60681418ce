"""A change by another process counts as a fellow worker's only if that one wrote the file at the same time."""

import os

import pytest

from evaltui.watch.writers import Writers

FILE = os.path.realpath("index.db")


@pytest.mark.parametrize(
    ("foreign", "has_outsider"),
    [([], False), ([(15, 25)], False), ([(0, 10), (45, 46)], False), ([(21, 39)], True), ([(15, 16), (51, 60)], True)],
)
def test_each_foreign_change_needs_a_workers_own_at_that_time(foreign, has_outsider):
    writers, other = Writers(), Writers()
    writers.begin_beside(other)
    writers.own, writers.foreign = {FILE: [(0, 100)]}, {FILE: foreign}
    other.own = {FILE: [(10, 20), (40, 50)]}
    assert (writers.has_outsider(FILE), writers.has_only_workers(FILE)) == (has_outsider, not has_outsider)


def test_a_file_of_which_nothing_was_reported_is_not_the_workers():
    assert not Writers().has_only_workers(FILE)


@pytest.mark.parametrize(("seen", "has_outsider"), [((5, 8), True), ((18, 22), False)])
def test_a_change_from_before_a_worker_began_is_still_to_be_explained_by_it(seen, has_outsider):
    ended, later = Writers(), Writers()
    later.begin_beside(ended)
    ended.own, ended.foreign = {FILE: [(0, 6)]}, {FILE: [seen]}
    ended.hand_over(FILE, later)
    ended.end()
    later.own = {FILE: [(20, 30)]}
    assert later.has_outsider(FILE) == has_outsider
