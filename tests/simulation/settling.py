"""What must hold once the faults have stopped, and everything has had time to settle."""

from datetime import timedelta

from callboard.common import limits
from callboard.common.documents import unpack
from callboard.grading import reviews
from callboard.jobs import queue
from tests.simulation import classes, shortages
from tests.simulation.hosts import Host, is_broken


def unsettled(history):
    """Says what is still under way."""
    store = history.world.store
    if history.world.in_flight:
        yield "a call has not ended"
    yield from _workers(store, history.machines)
    for name, machine in history.machines.items():
        if isinstance(machine, Host) and not machine.up and name not in history.lost_for_good:
            yield f"{name} is started again and again, and does not stay"
    yield from _grading(store)
    recent = history.world.now - timedelta(seconds=limits.CONFIRM_SECONDS)
    reviewable = reviews._reviewable(store, reviews.UNCONFIRMED)
    if any(any(reviews._review(store, version, recent)) for version in reviewable):
        yield "results await their review"
    hosts = [each for each in history.machines.values() if isinstance(each, Host) and each.up]
    for model in store.models.docs.values():
        yield from _model(model, hosts, history.cramped)
    recorded = {r["id"] for model in store.models.docs.values() for r in model["replicas"]}
    for host in hosts:
        if host.running or host.outbox or host.replicas.keys() - recorded:
            yield f"{host.id} holds what the record does not know of"
    if any(each["state"] == "pending" for each in store.deliveries.docs.values()):
        yield "a delivery is pending"
    if history.course and history.course.is_scheduled:
        yield from history.course.ledger.unscheduled()


def _workers(store, machines):
    for worker_id, machine in machines.items():
        worker = store.workers.docs.get(worker_id, {"alive": False})
        if worker["alive"] != machine.up:
            yield f"{worker_id} is {'up' if machine.up else 'down'}, and the record differs"
        elif machine.up and worker["status"] != "active":
            yield f"{worker_id} is {worker['status']}"


def _grading(store):
    alive = [worker for worker in store.workers.docs.values() if worker["alive"]]
    excused = set()
    for job in store.jobs.docs.values():
        if job["state"] == "finished":
            if job.get("unannounced"):
                yield f"job {job['_id']} is unannounced"
            continue
        needs, barred = set(job["needs"].split()), [*job.get("barred", ()), *_failing(job, alive)]
        roomy = [w for w in alive if "rerun" not in job or w.get("room") == shortages.AMPLE]
        able = any(needs <= set(w["pool"].split()) and w["_id"] not in barred for w in roomy)
        # Work may wait for a suitable worker, as long as it says so.
        if job["state"] == "queued" and not able and queue.waiting_for(store, job):
            excused.add(job["run"])
        else:
            yield f"job {job['_id']} is {job['state']}"
    for run in store.runs.docs.values():
        is_open = run["state"] == "running" or run.get("cancelling") or run.get("unannounced")
        if is_open and not (run["state"] == "running" and run["_id"] in excused):
            yield f"run {run['_id']} has not ended"


def _failing(job, workers):
    version = job.get("autograder", {}).get("version")
    bars = ((w["_id"], bar) for w in workers for bar in classes.standing(w, "bars"))
    return [worker for worker, bar in bars if bar["version"] == version and bar["why"]]


def _model(model, hosts, cramped):
    name, wanted = f"model {model['name']}", model["wanted"]
    serving = {
        id for host in hosts for id, held in host.replicas.items() if held["state"] == "ready"
    }
    if model["state"] in ("DEPLOYING", "REGISTERING"):
        yield f"{name} is {model['state']}"
    if any(version["expires_at"] for version in model["versions"]):
        yield f"{name} awaits a file"
    if any(r["state"] != "READY" or r["id"] not in serving for r in model["replicas"]):
        yield f"{name} has a replica that does not serve"
    if not wanted:
        return
    rule = wanted["placement"]["autoscaling"]
    is_idle = rule and wanted["phase"] == "accepted" and not model["deadline"]
    if is_idle and wanted["placement"]["replicas"] > rule["min_replicas"]:
        yield f"{name} has not scaled down, though nobody calls it"
    count = _attainable_count(model, hosts)
    if count and wanted["canary"]:
        count += 1
    if count and not cramped and (model["state"], len(model["replicas"])) != ("DEPLOYED", count):
        yield f"{name} could have {count} replicas, and is {model['state']}: {model['reason']}"
    if model["state"] != "DEPLOYED" and not model["reason"]:
        yield f"{name} is not as wanted, and does not say why"


def _attainable_count(model, hosts):
    """How many replicas are wanted, if the fleet can have them all."""
    wanted, placement = model["wanted"], model["wanted"]["placement"]
    (version,) = (each for each in model["versions"] if each["number"] == wanted["version"])
    if wanted["phase"] == "halted" or not version["file"]:
        return None
    if is_broken(unpack(version["packed_spec"])):
        return None
    suitable = {host.id for host in hosts} - set(placement["excluded"])
    if not suitable or not suitable.issuperset(placement["workers"]):
        return None
    if placement["autoscaling"]:  # nobody calls it now
        return placement["replicas"]
    return placement["replicas"] or len(placement["workers"] or suitable)


def check_webhooks(history):
    """Each webhook has heard of all that ended after it was acknowledged."""
    store, promises = history.world.store, history.promises
    ended = [
        each
        for each in (*store.jobs.docs.values(), *store.runs.docs.values())
        if each.get("finished_at")
    ]
    for hook_id, since in promises.webhooks.items():
        if hook := store.webhooks.docs.get(hook_id):
            own = [d for d in store.deliveries.docs.values() if d["webhook"] == hook_id]
            heard = [each["subject"] for each in own if each["_id"] in history.received]
            promises.require(len(heard) == len(set(heard)), 3, "an event has two ids")
            for each in ended:
                if each["course"] == hook["course"] and promises.ended_at[each["_id"]] > since:
                    promises.require(each["_id"] in heard, 1, f"no event told of {each['_id']}")


def check_files(history):
    """Days later, the files are exactly those of the versions and the uploads."""
    store = history.world.store
    versions = [each for model in store.models.docs.values() for each in model["versions"]]
    wanted = {version["file"]["id"] for version in versions if version["file"]}
    uploaded = (it["file"]["id"] for it in store.submissions.docs.values())
    wanted |= {file_id for file_id in uploaded if file_id != "file"}  # which a class only names
    chunked = {chunk["files_id"] for chunk in store.file_chunks.docs.values()}
    history.promises.require(wanted <= chunked, 1, "a file is gone")
    history.promises.require(chunked | set(store.files.docs) == wanted, 2, "a file is left over")
