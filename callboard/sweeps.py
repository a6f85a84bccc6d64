"""The sweeps that enforce deadlines and resend what was lost.

Each is one bounded pass, and may run twice at once.
"""

from datetime import datetime
from typing import Protocol

from callboard import files, presence
from callboard.access import sessions
from callboard.grading import (
    cancelling,
    course_files,
    leases,
    live_logs,
    outliers,
    phases,
    probation,
    queue,
    retention,
)
from callboard.messages import Message
from callboard.models import arrivals, operations
from callboard.models import sweeps as models
from callboard.pace import Pace
from callboard.status import minutes, totals
from callboard.store import Store
from callboard.webhooks import deliveries, events


class Sweep(Protocol):
    def __call__(self, store: Store, *, now: datetime) -> list[Message]: ...


SWEEPS: dict[Pace, list[Sweep]] = {
    Pace.TICK: [
        presence.expire_silent,
        presence.sweep_health,
        probation.recall_doubtful,
        leases.sweep_overdue,
        phases.sweep,
        queue.stop_avoiding,
        queue.resend_tickets,
        outliers.review,
        events.sweep,
        deliveries.sweep_due,
        models.follow_recent_changes,
        models.enforce_deadlines,
        arrivals.sweep,
    ],
    Pace.INTERVAL: [
        leases.sweep_orphans,
        cancelling.sweep,
        minutes.sweep,
        totals.sweep,
    ],
    Pace.MINUTE: [
        deliveries.sweep_old,
        live_logs.sweep,
        models.follow_fleet,
        sessions.sweep,
        models.remove_orphan_files,
        operations.sweep,
        files.sweep_stray_chunks,
        course_files.remove_unused,
        retention.sweep_logs,
        retention.sweep_files,
    ],
}
