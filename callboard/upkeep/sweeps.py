"""The sweeps that enforce deadlines and resend what was lost.

Each is one bounded pass, and may run twice at once.
"""

from datetime import datetime
from typing import Protocol

from callboard.access import invites, sessions
from callboard.blame import outliers
from callboard.common.messages import Message
from callboard.courses import course_files
from callboard.grading import retention, reviews, scheduled, solutions
from callboard.grading.git import fetching
from callboard.jobs import (
    cancelling,
    leases,
    live_logs,
    phases,
    probation,
    queue,
    second_opinions,
)
from callboard.lti import launches, turns
from callboard.models import logs as model_logs
from callboard.models import operations
from callboard.models.registry import transfers
from callboard.models.rollout import sweeps as models
from callboard.settings.sweep_schedule import Pace
from callboard.status import minutes, totals
from callboard.store import Store, files
from callboard.upkeep import deletions, webhook_events, worker_lifecycle
from callboard.webhooks import deliveries


class Sweep(Protocol):
    def __call__(self, store: Store, *, now: datetime) -> list[Message]: ...


SWEEPS: dict[Pace, list[Sweep]] = {
    Pace.TICK: [
        worker_lifecycle.expire_silent,
        worker_lifecycle.sweep_health,
        probation.recall_doubtful,
        leases.sweep_overdue,
        phases.sweep,
        queue.stop_avoiding,
        second_opinions.sweep,
        solutions.sweep,
        reviews.sweep,
        queue.resend_tickets,
        outliers.review,
        webhook_events.sweep,
        deliveries.sweep_due,
        models.follow_recent_changes,
        models.enforce_deadlines,
        transfers.sweep,
        fetching.sweep,
    ],
    Pace.INTERVAL: [
        leases.sweep_orphans,
        cancelling.sweep,
        scheduled.sweep,
        deletions.sweep,
        minutes.sweep,
        totals.sweep,
        turns.sweep,
    ],
    Pace.MINUTE: [
        deliveries.sweep_old,
        live_logs.sweep,
        models.follow_fleet,
        sessions.sweep,
        invites.sweep,
        launches.sweep,
        models.remove_orphan_files,
        operations.sweep,
        model_logs.sweep,
        files.sweep_stray_chunks,
        course_files.remove_unused,
        reviews.sweep_old,
        retention.sweep_logs,
        retention.sweep_files,
    ],
}
