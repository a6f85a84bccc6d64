"""`jobs`, `logs` and `live_logs`."""

from datetime import datetime
from typing import NotRequired, TypedDict

from callboard.formats.submissions.records import Submission
from callboard.protocol.file_refs import FileRef
from callboard.protocol.job_states import JobState, Phase, Status
from callboard.protocol.room import Rerun


class Lease(TypedDict):
    """A worker's hold on a running job. Only its holder can finish the attempt."""

    id: str  # random, and never used again
    worker: str
    incarnation: str  # the registration of that worker which claimed it
    started_at: datetime
    expires_at: datetime  # when a sweep next checks whether the attempt is overdue
    omitted: bool  # the worker's last heartbeat did not list it
    followed: NotRequired[bool]  # someone wants its output as it is printed
    unproven: NotRequired[bool]  # its worker had yet to prove itself on the autograder
    waited: NotRequired[float]  # seconds for a CPU or for room, which put its deadline off


class AttemptEnding(TypedDict, total=False):
    """What an attempt gains when it ends."""

    status: Status
    detail: str  # one line on why it did not succeed
    finished_at: datetime
    reported: bool  # its worker ended it, and not the server
    log: str | None  # the id of what it printed; absent if its worker has not said
    excused: bool  # it does not count towards the job's limit of attempts
    death: str  # the worker's incarnation that went down with it
    score: float | None  # present if it is an opinion, which may not be the one that counts


class Attempt(AttemptEnding):
    """One try at a job."""

    lease: str  # the id of the lease that it was made under
    worker: str
    started_at: datetime
    trial: NotRequired[bool]  # its worker was on probation


class Result(TypedDict):
    """How a job ended. Only its `log` may change afterwards, when a cancelled job's arrives."""

    status: Status
    success: bool  # every stage exited 0
    detail: str  # one line on why it did not succeed
    worker: str | None  # None if no attempt gave it
    log: str | None  # the id of what was printed
    stages: str  # packed: how each stage that ran ended
    score: float | None  # None unless the student's own work decided the ending
    possible: float | None  # what this result's tests add up to
    grade: str | None  # packed `Grade`: the tests and the feedback


class JobAutograder(TypedDict):
    """The autograder as it was when the job's run began."""

    file: FileRef
    spec: str  # packed `Autograder`
    max_score: float | None  # from the spec, so that a listing need not read that
    version: NotRequired[str]  # what a worker proves itself on
    solution: NotRequired[FileRef]


class Doubt(TypedDict):
    """A result that waits for a second opinion."""

    result: Result  # the best so far
    tried: list[str]  # workers that are not asked


class Unconfirmed(TypedDict):
    """Marks a result for which no proven worker has vouched."""

    vouchers: list[str]  # workers that gave it; it is confirmed if one of them proves itself


class Verdict(TypedDict):
    """A result in brief."""

    job: str
    status: Status
    success: bool
    score: float | None


class Regrade(TypedDict):
    """What ties a regrade's job to the earlier jobs of the same work."""

    first_job: str  # the id of the job that first graded it
    round: int  # 1 for its first regrade
    final: NotRequired[bool]  # it is for the final autograder, if its configuration has one
    before: NotRequired[Verdict]  # in a regrade's run, the result that counted when it began


class JobExtras(TypedDict, total=False):
    """The fields that only some jobs have."""

    submission: Submission  # what it grades; a pipeline's job has none
    autograder: JobAutograder  # present with `submission`
    regrade: Regrade
    trial: bool  # it is part of a check, and no student's work
    avoid: list[str]  # workers that failed it; it goes to one only if there is no other
    barred: list[str]  # workers that it never goes to
    doubt: Doubt  # until it has finished
    unconfirmed: Unconfirmed
    repeats: str  # of a proof, the id of the job that first graded the same submission
    rerun: Rerun  # how it is run, once an attempt has been voided
    finished_at: datetime
    unannounced: bool  # webhooks have yet to hear of its end; absent if none listens
    stranded: bool  # Broadway left it unfinished, and an import closed it


class NewJob(JobExtras):
    """What a job has before it is queued."""

    _id: str  # derived from the run, the phase and the index
    assignment: str
    run: str
    phase: Phase
    index: int  # its place in the phase's roster
    stages: str  # packed: the stages to run, each with all its variables
    state: JobState
    attempts: list[Attempt]  # oldest first
    result: Result | None  # once it has finished


class Job(NewJob):
    """One student's part of a run, or the run's pre or post job."""

    course: str
    needs: str  # the abilities that its worker must have, as `abilities.join` gives them
    priority: int  # lower goes first
    rank: int  # its turn within the priority, so that courses alternate
    queued_at: datetime
    lease: Lease | None  # while it is running


class Ending(TypedDict):
    """The fields that finish a job."""

    state: JobState
    result: Result
    finished_at: datetime


class Output(TypedDict):
    stdout: str
    stderr: str


class Log(Output):
    """What one attempt printed."""

    _id: str  # the attempt's lease
    job: str
    written_at: datetime  # retention counts from here


class LiveLogPiece(TypedDict):
    """Some of a running attempt's output."""

    _id: str  # `LEASE/NUMBER`
    job: str
    lease: str
    number: int  # counted from 0
    texts: dict[str, str]  # by stream
    ends: dict[str, int]  # by stream, the characters up to the end of this piece
    check_at: datetime  # when a sweep removes it, if the attempt has ended
