"""Dates as people type and read them, in their course's time zone."""

from datetime import UTC, date, datetime, time, tzinfo

from callboard.common.errors import Invalid
from callboard.common.text import quoted

END_OF_DAY = time(23, 59)
_YEARS = range(1970, 3000)


def parse_time(text: str, zone: tzinfo, time_of_day: time = END_OF_DAY) -> datetime:
    """In UTC. With no offset the text is in `zone`, and a day alone means its `time_of_day`."""
    try:
        moment = _from_iso(text.strip(), time_of_day)
    except ValueError:
        moment = None
    if moment is None or moment.year not in _YEARS:
        raise Invalid(f"{quoted(text)} is not a time; write it as 2026-03-01 23:59")
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone)
        if moment.astimezone(UTC).astimezone(zone).time() != moment.time():
            raise Invalid(f"there is no {quoted(text)} in {zone}: the clocks skip it")
    return moment.astimezone(UTC)


def _from_iso(text: str, time_of_day: time) -> datetime:
    try:
        return datetime.combine(date.fromisoformat(text), time_of_day)
    except ValueError:
        return datetime.fromisoformat(text)


def spell_time(moment: datetime, zone: tzinfo, *, seconds: bool = False) -> str:
    """`2026-03-01 23:59 CST`."""
    return moment.astimezone(zone).strftime(f"%Y-%m-%d %H:%M{':%S' * seconds} %Z")
