"""What a Broadway grader says of a job, and whose fault a failure is.

No log costs a result: bytes that are not UTF-8 are replaced. A grader joins the output of all its
stages, so if one stage says `logs: false`, none of it can be kept.
"""

import json
from dataclasses import replace
from typing import TypedDict, cast

from marshmallow import Schema, fields

from callboard.common.documents import Json
from callboard.common.schemas import Flag, Text
from callboard.protocol.job_reports import Report, StageEnding
from callboard.protocol.job_states import Status
from callboard.protocol.stages import StageConfig

_CRASHED = "the container crashed"
_WITHHELD = "[callboard kept no output: a stage has logs: false, and this grader joins them all]\n"


class GraderResult(TypedDict):
    grading_job_id: str
    success: bool
    results: list[Json]  # one for each stage that ran
    logs: Json


class ResultSchema(Schema):
    grading_job_id = Text(required=True)
    success = Flag(required=True)
    results = fields.List(fields.Dict(), required=True)
    logs = fields.Dict(required=True)


def as_report(result: GraderResult, stages: list[StageConfig]) -> Report:
    stdout, stderr = output(result["logs"]).values()
    endings = cast(list[StageEnding], result["results"])  # only stored, whatever they hold
    report = Report(Status.GRADED, result["success"], "", endings, stdout, stderr)
    if _crashed(result, stdout):
        cause = stderr.strip().rpartition("\n")[2]
        return replace(report, status=Status.HOST_ERROR, detail=f"{_CRASHED}: {cause}".rstrip(": "))
    if not report.success:
        status, detail = _failure(result["results"])
        report = replace(report, status=status, detail=detail)
    if not all(stage.get("logs", True) for stage in stages):
        report = replace(report, stdout=_WITHHELD, stderr="")
    return report


def output(logs: Json) -> dict[str, str]:
    return {name: _text(logs.get(name)) for name in ("stdout", "stderr")}


def _failure(entries: list[Json]) -> tuple[Status, str]:
    """How a job failed, by the entry of its last stage, which holds Docker's `State`."""
    last = entries[-1] if entries else {}
    state = last["data"] if isinstance(last.get("data"), dict) else {}
    stage = f"stage {len(entries)}"
    if state.get("OOMKilled") is True:
        return Status.OUT_OF_MEMORY, f"{stage} ran out of memory"
    if last.get("killed") is True:
        return Status.TIMED_OUT, f"{stage} ran out of time"
    if isinstance(code := state.get("ExitCode"), int):
        return Status.GRADED, f"{stage} exited with status {code}"
    return Status.GRADED, "the grader reported a failure"


def _crashed(result: GraderResult, stdout: str) -> bool:
    """A student can print the words, but a stage that ran never has so bare an entry."""
    bare = not result["success"] and result["results"] == [{"success": False}]
    return bare and stdout.strip().lower() == _CRASHED


def _text(log: object) -> str:
    if log is None:
        return ""
    if isinstance(log, bytes):
        return log.decode(errors="replace")
    return log if isinstance(log, str) else json.dumps(log, default=str)
