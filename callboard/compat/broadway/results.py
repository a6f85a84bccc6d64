"""What a Broadway grader says of a job, and whose fault a failure is."""

import json
from dataclasses import replace

from marshmallow import Schema, fields

from callboard.common.schemas import Flag, Text
from callboard.protocol.job_reports import Report
from callboard.protocol.job_states import Status
from callboard.store import Doc

_CRASHED = "the container crashed"
_WITHHELD = "[callboard kept no output: a stage has logs: false, and this grader joins them all]\n"


class ResultSchema(Schema):
    grading_job_id = Text(required=True)
    success = Flag(required=True)
    results = fields.List(fields.Dict(), required=True)
    logs = fields.Dict(required=True)


def as_report(result: Doc, stages: list[Doc]) -> Report:
    stdout, stderr = output(result["logs"]).values()
    report = Report(Status.GRADED, result["success"], "", result["results"], stdout, stderr)
    if _crashed(report):
        cause = stderr.strip().rpartition("\n")[2]
        return replace(report, status=Status.HOST_ERROR, detail=f"{_CRASHED}: {cause}".rstrip(": "))
    if not report.success:
        status, detail = _failure(report.stages)
        report = replace(report, status=status, detail=detail)
    if not all(stage.get("logs", True) for stage in stages):
        report = replace(report, stdout=_WITHHELD, stderr="")
    return report


def output(logs: Doc) -> dict[str, str]:
    return {name: _text(logs.get(name)) for name in ("stdout", "stderr")}


def _failure(entries: list[Doc]) -> tuple[Status, str]:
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


def _crashed(report: Report) -> bool:
    """A student can print the words, but a stage that ran never has so bare an entry."""
    bare = not report.success and report.stages == [{"success": False}]
    return bare and report.stdout.strip().lower() == _CRASHED


def _text(log: object) -> str:
    if log is None:
        return ""
    if isinstance(log, bytes):
        return log.decode(errors="replace")
    return log if isinstance(log, str) else json.dumps(log, default=str)
