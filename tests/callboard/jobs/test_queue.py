from callboard.common.messages import Tickets
from callboard.jobs import queue
from tests.support.grading import Board
from tests.support.racing import race


def courses_claimed(board, count):
    return "".join(board.claim("w1")["course"] for _ in range(count))


def tickets(board):
    return {message for message in board.messages if isinstance(message, Tickets)}


def test_courses_take_turns(board):
    board.join("w1")
    board.submit(4, "a")
    board.submit(2, "b")
    board.submit(1, "c")

    assert courses_claimed(board, 7) == "abcabaa"


def test_a_course_that_comes_late_joins_at_the_head_and_gains_no_credit(board):
    board.join("w1")
    board.submit(8, "a")
    courses_claimed(board, 4)

    board.submit(3, "b")

    assert courses_claimed(board, 7) == "abababa"


def test_a_courses_own_jobs_go_in_order_and_more_runs_win_it_no_turns(board):
    board.join("w1")
    first, second = board.submit(2, "a"), board.submit(1, "a")
    other = board.submit(3, "b")

    claimed = [board.claim("w1")["run"] for _ in range(6)]

    assert claimed == [first, other, first, other, second, other]


def test_a_job_that_no_worker_can_run_says_so_and_blocks_nothing(board):
    board.join("w1")
    board.assign("a", student_pipeline=[{"image": "ubuntu"}])
    board.submit(1, "a")
    board.submit(1, "b")

    assert board.claim("w1")["course"] == "b"
    stuck = board.store.jobs.find_one({"course": "a"})
    assert queue.waiting_for(board.store, stuck) == "no live worker has docker"
    assert not board.heartbeat("w1")["work_waiting"]


def test_a_run_sends_each_pool_that_can_run_it_a_ticket_for_each_slot(board):
    board.join("w1", slots=2)
    board.join("w2", slots=3)
    board.join("both", slots=1, abilities=["docker", "bubblewrap"])
    board.join("unfit", abilities=["docker"])

    board.submit(100)

    assert tickets(board) == {Tickets("bubblewrap", 5), Tickets("bubblewrap docker", 1)}


def test_the_sweep_sends_tickets_only_while_jobs_wait(board):
    board.submit(1)
    board.join("w1")

    board.sweep()
    assert tickets(board) == {Tickets("bubblewrap", 1)}

    board.claim("w1")
    board.messages.clear()
    board.sweep()
    assert tickets(board) == set()


def test_workers_claiming_at_once_never_share_a_job(real_store, clock):
    board = Board(real_store, clock)
    for n in range(8):
        board.join(f"w{n}")
    run = board.submit(120)

    def drain(n):
        claimed = []
        while job := board.claim(f"w{n}"):
            claimed.append(job["_id"])
            board.finish(job)
        return claimed

    claimed = [job for jobs in race(drain, 8) for job in jobs]

    assert len(claimed) == len(set(claimed)) == 120
    assert board.run(run)["state"] == "complete"


def test_queueing_claiming_and_finishing_read_a_few_index_keys_however_long_the_queue(
    real_store, clock
):
    board = Board(real_store, clock)
    board.join("w1")
    board.assign("stuck", student_pipeline=[{"image": "ubuntu"}])
    board.submit(500, "stuck")
    board.submit(500, "a")
    real_store.db.command("profile", 2)

    board.submit(1, "b")
    board.finish(board.claim("w1"))
    board.heartbeat("w1")

    real_store.db.command("profile", 0)
    examined = [
        max(operation.get("keysExamined", 0), operation.get("docsExamined", 0))
        for operation in real_store.db["system.profile"].find()
    ]
    assert 0 < max(examined) < 20
