import pytest

from callboard.access import courses
from callboard.courses import course_files
from callboard.grading import autograders, grades, overrides, submitting
from callboard.store.paging import Cursor
from tests.support.classes import SHELL_AUTOGRADER, zipped


class Homework:
    """Its submissions have no file, so their jobs are finished at once."""

    def __init__(self, store, clock):
        self._store, self._clock = store, clock
        courses.create(store, "cs1", now=clock())
        autograders.put(store, "cs1", "hw", [zipped(SHELL_AUTOGRADER)], {}, now=clock())

    def submit(self, groups, problem="", file=None):
        rest = {"late": False, "notes": [], "problem": problem, "file": file}
        submissions = [
            {"students": [{"id": each, "name": ""} for each in group], **rest} for group in groups
        ]
        now = self._clock.advance(1)
        return submitting.submit_class(self._store, "cs1", "hw", submissions, None, now=now).value

    def page(self, after, limit, run_id=None):
        return grades.listing(self._store, "cs1", "hw", Cursor(after, limit), run_id=run_id)

    def pages(self, limit, run_id):
        found = [self.page(None, limit, run_id)]
        while found[-1].next:
            found.append(self.page(found[-1].next, limit, run_id))
        return [page.items for page in found]


@pytest.mark.parametrize("kind", ["store", "real_store"])
def test_pages_hold_the_whole_listing_with_groups_and_overrides(kind, request, clock):
    store = request.getfixturevalue(kind)
    hw = Homework(store, clock)
    first = hw.submit(["z", "ma", "é", "c", "Bk"], "first")
    hw.submit(["kc", "d"], "second")
    hw.submit(["e", "f"], file=course_files.put(store, "cs1", [b"work"], 4, now=clock()))
    for student in "ek":
        decision = {"student": student, "score": 1, "reason": "appeal", "by": "staff"}
        overrides.decide(store, "cs1", "hw", **decision, now=clock())

    for run_id, students in {None: "aBcdefkmzé", first: "Backmzé"}.items():
        whole = grades.current(store, "cs1", "hw", run_id)
        assert "".join(line["student"] for line in whole) == students
        for limit in (1, 2, 3, 7, 9):
            expected = [whole[at : at + limit] for at in range(0, len(whole), limit)]
            assert hw.pages(limit, run_id) == expected


def test_a_page_of_a_run_reads_only_its_own_students_jobs(real_store, clock):
    hw = Homework(real_store, clock)
    large = hw.submit([f"a{n:04}", f"z{n:04}"] for n in reversed(range(1000)))
    small = hw.submit([["m"]])
    real_store.db.command("profile", 2)

    for after in (None, "a0500", "z0500", "z0990"):
        assert hw.page(after, 120, large).items
    assert hw.page(None, 120, small).items

    real_store.db.command("profile", 0)
    reads = real_store.db["system.profile"].find({"keysExamined": {"$exists": True}})
    assert 120 < max(max(read["keysExamined"], read["docsExamined"]) for read in reads) < 250
