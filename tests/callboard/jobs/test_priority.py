import pytest

from callboard.protocol.job_states import Priority

RUNS = "/api/v2/courses/cs1/assignments/hw/runs"


def own_runs(board, count, course="cs1"):
    return [board.submit(course=course, priority=Priority.STUDENT) for _ in range(count)]


def test_a_students_run_goes_ahead_of_bulk_work_however_old(board):
    board.join("a")
    board.submit(20)
    board.wait(120, beating=["a"])
    (own,) = own_runs(board, 1, "cs2")
    assert board.claim("a")["run"] == own


def test_courses_take_turns_among_students_runs(board):
    board.join("a")
    own_runs(board, 3, "cs1")
    own_runs(board, 2, "cs2")
    assert [board.claim("a")["course"] for _ in range(5)] == ["cs1", "cs2", "cs1", "cs2", "cs1"]


def test_bulk_work_that_has_just_come_waits_for_every_student(board):
    board.join("a")
    bulk = board.submit(2)
    own = own_runs(board, 12)
    assert [board.claim("a")["run"] for _ in range(13)] == [*own, bulk]


def test_bulk_work_that_has_waited_a_minute_gets_every_tenth_claim(board):
    board.join("a")
    bulk = board.submit(5)
    own_runs(board, 20)
    board.wait(60, beating=["a"])
    turns = [turn for turn in range(1, 22) if board.claim("a")["run"] == bulk]
    assert turns == [10, 20]


@pytest.mark.parametrize(
    ("students", "asked", "given"),
    [(1, None, "student"), (2, None, "bulk"), (1, "bulk", "bulk"), (10, "student", "student")],
)
def test_a_run_of_one_student_is_their_own_unless_it_says_otherwise(
    board, operator, students, asked, given
):
    board.assign()
    run = operator.post(RUNS, json={"students_env": [{}] * students, "priority": asked}).json
    assert run["priority"] == given


def test_a_whole_class_cannot_jump_the_queue(board, store, operator):
    board.assign()
    reply = operator.post(RUNS, json={"students_env": [{}] * 11, "priority": "student"})
    assert reply.status_code == 400
    assert "at most 10 students, and this one has 11" in reply.json["error"]["message"]
    assert store.runs.count_documents({}) == 0
