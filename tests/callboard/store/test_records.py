from callboard.fleet.health import Health
from callboard.status import readings


def test_a_workers_health_with_keys_of_a_later_release_still_reads(board):
    board.join("a")
    failure = {"key": "k", "at": board.clock(), "why": "it broke", "work": [], "later": 1}
    later = {"health.later": 1, "health.failures": [failure]}
    board.store.workers.update_one({"_id": "a"}, {"$set": later})

    assert [each.why for each in Health.of(board.worker("a")).failures] == ["it broke"]


def test_a_kept_reading_with_keys_of_a_later_release_still_reads(board, monkeypatch):
    monkeypatch.setattr(readings.limits, "COUNTED_LIVE", 1)
    board.join("a", slots=1)
    board.submit(2)
    store, now = board.store, board.clock()
    readings.keep(store, readings.take(store, now=now))
    store.meta.update_one({"_id": "reading"}, {"$set": {"later": 1, "tails.0.later": 1}})
    store.meta.update_one({"_id": "pools"}, {"$set": {"pools.0.later": 1}})

    assert readings.kept(store).queued == {"cs1": 2}
    first = store.jobs.find_one({"index": 0})
    assert readings.outlook(store, first, now=now) == {"position": 0, "expected_wait": 0}
