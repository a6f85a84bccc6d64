"""The checker's rules for what a webhook's receiver got."""

from tests.chaos import history as saw

_JOB, _RUN = "job.finished", "run.finished"


def none_missed(history):
    if not history.of(saw.WebhookAdded):
        return
    accepted = {(it.type, it.data["id"]) for it in history.of(saw.Called) if it.accepted}
    for kind, subject in sorted(_truths(history).keys() - accepted):
        yield f"the receiver never accepted {kind} for {subject}"


def all_true(history):
    truths, first = _truths(history), {}
    regrades = {run for listing in history.of(saw.RunsListed) for run in listing.regrades}
    for call in history.of(saw.Called):
        about = call.type, call.data["id"]
        if not call.is_signed:
            yield f"{call.id} is not rightly signed"
        if first.setdefault(about, call).id != call.id:
            yield f"{call.id} repeats {first[about].id} under another id"
        if first.setdefault(call.id, call).data != call.data:
            yield f"{call.id} said {first[call.id].data}, and then {call.data}"
        if about in truths:
            if not truths[about].items() <= call.data.items():
                yield f"{call.id} says {call.data}, but the API says {truths[about]}"
        elif call.data.get("run", call.data["id"]) not in regrades:  # no client follows those
            yield f"{call.id} says {call.data}, which no client saw finish"


def _truths(history):
    """By event and subject: what it must say."""
    truths = {}
    for read in history.of(saw.RunRead):
        if read.state not in ("running", None):
            truths[_RUN, read.run] = {"state": read.state}
        for job in read.jobs:
            if job.verdict:
                said = {"run": read.run, "worker": job.worker, **job.verdict._asdict()}
                truths[_JOB, job.id] = said
    return truths
