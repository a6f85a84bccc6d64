"""The configuration that a run had, which a regrade uses.

Broadway kept only each assignment's latest, but every job holds its stages.
"""

from callboard.compat.broadway.importing import jobs, runs
from callboard.courses.assignments import PIPELINES
from callboard.protocol.job_states import Phase
from callboard.store import Doc

_IDS = {"GRADING_RUN_ID", "GRADING_JOB_ID"}


def of_run(run: Doc, its_jobs: list[Doc], latest: Doc) -> Doc:
    """`latest` is empty if it is gone. It stands in for the phases that no job tells of."""
    merged = {phase: _with_shared_env(latest, phase) for phase in Phase}
    had = {phase: _pipeline(run, its_jobs, phase, merged[phase]) for phase in Phase}
    if latest and had == merged:
        return latest
    return {PIPELINES[phase]: stages for phase, stages in had.items()}


def _with_shared_env(config: Doc, phase: Phase) -> list[Doc]:
    shared = _without(config, _IDS)["env"]
    stages = config.get(PIPELINES[phase]) or []
    return [{**stage, "env": shared | stage.get("env", {})} for stage in stages]


def _pipeline(run: Doc, its_jobs: list[Doc], phase: Phase, latest: list[Doc]) -> list[Doc]:
    sample = next((job for job in its_jobs if job["phase"] is phase and jobs.can_run(job)), None)
    if sample is None:
        return [] if _was_skipped(run, its_jobs, phase) else latest
    # Broadway let each student's variables leak into the jobs of all who came later.
    own = _IDS.union(*runs.envs(run, phase)[: sample["index"] + 1])
    stages = [_without(stage, own) for stage in sample["stages"]]
    # If it fits, the latest is better: it has the defaults that this job's variables hid.
    return latest if stages == [_without(stage, own) for stage in latest] else stages


def _was_skipped(run: Doc, its_jobs: list[Doc], phase: Phase) -> bool:
    if phase is Phase.STUDENT or any(job["phase"] is phase for job in its_jobs):
        return False
    return runs.has_ended(run) or (phase is Phase.PRE and bool(its_jobs))


def _without(holder: Doc, variables: set[str]) -> Doc:
    env = holder.get("env") or {}
    return {**holder, "env": {name: env[name] for name in env if name not in variables}}
