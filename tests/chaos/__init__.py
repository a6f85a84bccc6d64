"""Breaks a fleet of real processes while it works, and judges what its clients saw.

Faults come in bursts of up to five, which last from 0.3 to 5 s. A prediction and a run must finish
between bursts, and at the end everything must settle. A seed repeats the faults, though not their
timing. A failed round keeps its history and every log, and says where.

Cutting links needs root and iproute2, making workers sick needs root and cgroups, and containers
need root, podman, runc and a static busybox. A round leaves out what it lacks and says so. In CI
that is a failure.

Faults come far faster than in life, so rounds run with a heartbeat of 1.5 s, 100 attempts for a
job, cooldowns of a second and a pull allowance of 30 s.

Besides what docs/contributing/guarantees.md names, rounds do not cover greedy students in
containers, a WebSocket grader paused until it expires, a tool that goes missing after its worker's
proof, a Redis key replaced by one of another type, or a forged answer to a real prediction.
"""
