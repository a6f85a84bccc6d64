"""The configuration that a run had, which a regrade uses.

Broadway kept only each assignment's latest, but every job holds its stages.
"""

from callboard.common.documents import Json
from callboard.compat.broadway.importing import jobs, runs
from callboard.compat.broadway.importing.documents import BroadwayJob, BroadwayRun
from callboard.courses.assignments import pipeline_of
from callboard.protocol.job_states import Phase
from callboard.protocol.stages import StageConfig
from callboard.store.records.courses import Config

_IDS = {"GRADING_RUN_ID", "GRADING_JOB_ID"}


def of_run(run: BroadwayRun, its_jobs: list[BroadwayJob], latest: Config | None) -> Config:
    """`latest` is `None` if it is gone. It stands in for the phases that no job tells of."""
    merged = {phase: _with_shared_env(latest, phase) if latest else [] for phase in Phase}
    had = {phase: _pipeline(run, its_jobs, phase, merged[phase]) for phase in Phase}
    if latest and had == merged:
        return latest
    return {
        "pre_processing_pipeline": had[Phase.PRE],
        "student_pipeline": had[Phase.STUDENT],
        "post_processing_pipeline": had[Phase.POST],
    }


def _with_shared_env(config: Config, phase: Phase) -> list[StageConfig]:
    shared = _env_without(config, _IDS)
    return [{**stage, "env": shared | stage.get("env", {})} for stage in pipeline_of(config, phase)]


def _pipeline(
    run: BroadwayRun, its_jobs: list[BroadwayJob], phase: Phase, latest: list[StageConfig]
) -> list[StageConfig]:
    sample = next((job for job in its_jobs if job["phase"] is phase and jobs.can_run(job)), None)
    if sample is None:
        return [] if _was_skipped(run, its_jobs, phase) else latest
    # Broadway let each student's variables leak into the jobs of all who came later.
    own = _IDS.union(*runs.envs(run, phase)[: sample["index"] + 1])
    stages = [_without(stage, own) for stage in sample["stages"]]
    # If it fits, the latest is better: it has the defaults that this job's variables hid.
    return latest if stages == [_without(stage, own) for stage in latest] else stages


def _was_skipped(run: BroadwayRun, its_jobs: list[BroadwayJob], phase: Phase) -> bool:
    if phase is Phase.STUDENT or any(job["phase"] is phase for job in its_jobs):
        return False
    return runs.has_ended(run) or (phase is Phase.PRE and bool(its_jobs))


def _without(stage: StageConfig, variables: set[str]) -> StageConfig:
    return {**stage, "env": _env_without(stage, variables)}


def _env_without(holder: Config | StageConfig, variables: set[str]) -> Json:
    env = holder.get("env") or {}
    return {name: env[name] for name in env if name not in variables}
