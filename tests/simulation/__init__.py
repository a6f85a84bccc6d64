"""The real rules under a fake clock and seeded faults. See docs/contributing/guarantees.md.

One seed decides a whole history, ids included: one to three hosts, a few features, and a minute of
commands and faults. Then the faults stop, and within 15 simulated minutes everything must be
finished or say why it waits, with no file left over.

Besides the five promises, each feature has something that must hold:

- Pipelines: every webhook event is delivered.
- Classes: work has the score that it earns, once a healthy host has proved itself.
- Uploads: dates and quotas refuse what they should and no more, a retry gets its first reply, and
  each grade is the one earned. The check passes over a student whose work still waits, who has two
  uploads in one millisecond, or whose score from a sick host could not be checked.
- Schedules: all work that can count is graded once, and never early.
- Grade sync: the LMS ends with each score that its student may see, and none that is unpublished.
- Models: a canary takes over only if asked, and is rolled back if it fails. Autoscaling follows
  the requests, up and down.
- Joining: a code admits no more than its uses, and a removed credential is refused.
- Shortages: the job gets room and then runs alone, at no attempt's cost and with no worker blamed.
- Clock steps: no worker or job runs out of time early, by the true time.

`test_histories.py` requires the quick batch to reach every fault. Collections are in memory for
speed, so three histories are repeated on a real MongoDB and must give the same answers.
`MIRRORED_EACH=30 pytest tests/simulation -k mongodb` compares 90.
"""
