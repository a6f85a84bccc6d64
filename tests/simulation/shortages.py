"""What is promised of a job whose result a shortage has voided."""

from collections import Counter

from callboard.protocol.room import Room, Void

AMPLE = Room(memory=2**40, host_memory=2**40, disk=2**40, processes=2**20)
SCANT = AMPLE | {"memory": 2**20}  # too little to reserve for any job
VOIDS = (Void.MEMORY, Void.DISK)


class Shortages:
    def __init__(self, world, promises, machines):
        self.world, self.require, self._machines = world, promises.require, machines
        self._suffered = Counter()  # by job
        promises.watchers.append(self)

    def jobs_changed(self, before, job, operation):
        if not (before and job and job["run"]) or before["state"] == job["state"]:
            return
        if job["state"] == "running":
            self._check_rerun(job, self._suffered[job["_id"]])
        elif operation.facts.get("void") and operation.facts["job"] == job["_id"]:
            self._suffered[job["_id"]] += 1
            is_free = job["attempts"][-1]["excused"] or self._suffered[job["_id"]] > 2
            self.require(is_free, 5, "one of a job's first two shortages cost it an attempt")

    def _check_rerun(self, job, suffered):
        if suffered:
            rerun, worker = job.get("rerun", {}), job["lease"]["worker"]
            self.require("room" in rerun, 5, "a job runs again with no room reserved")
            self.require(self._machines[worker].room is AMPLE, 5, f"{worker} can't reserve room")
            self.require(rerun.get("alone", False) == (suffered > 1), 5, "a job is not run alone")
            self.world.note("job run alone" if suffered > 1 else "room reserved")
