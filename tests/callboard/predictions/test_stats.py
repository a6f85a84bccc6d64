import json

import fakeredis

from callboard.predictions import stats


def test_counts_and_fields_of_a_sample_that_a_later_release_adds_are_ignored():
    redis, recorder = fakeredis.FakeRedis(), stats.Recorder()
    sample = stats.Sample("ok", "w", 0.5, 0.25)
    recorder.record("m", sample)
    recorder.flush(redis)
    redis.hset("predict.m.counts", "added later", 7)
    redis.rpush("predict.m.recent", json.dumps([*sample, "added later"]))

    found = stats.read(redis, ["m"])["m"]

    assert (found.requests, found.seconds, found.recent) == (1, 0.5, [sample, sample])
