"""Times, as a course's people read them."""

from datetime import datetime
from zoneinfo import ZoneInfo

from callboard.cli.output import Row
from callboard.common.times import spell_time

_TIMES = ("opens", "due", "closes", "ends_at", "at", "received_at", "asked_at", "expires_at")


def in_zone(record: Row, zone: str) -> Row:
    """With its dates as the course's clocks show them. A receipt can be late by a second."""
    return {
        name: spell_time(
            datetime.fromisoformat(value), ZoneInfo(zone), seconds=name == "received_at"
        )
        if name in _TIMES and isinstance(value, str)
        else value
        for name, value in record.items()
    }
