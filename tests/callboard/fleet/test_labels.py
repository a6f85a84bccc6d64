from callboard.jobs import queue


def test_a_job_names_the_label_that_it_lacks_and_starts_when_a_worker_has_it(board):
    board.join("plain", labels={"gpu": "false", "site": "north"})
    board.assign(assignment="cuda", labels={"gpu": "true", "site": "north"})
    board.submit(assignment="cuda")
    board.submit(assignment="hw")
    job = board.store.jobs.find_one({"assignment": "cuda"})

    assert board.claim("plain")["assignment"] == "hw"
    assert board.claim("plain") is None
    assert queue.waiting_for(board.store, job) == "no live worker has gpu=true"

    board.join("fitted", labels={"gpu": "true", "site": "north", "spare": "yes"})
    assert board.heartbeat("fitted")["work_waiting"]
    assert board.claim("fitted")["_id"] == job["_id"]
