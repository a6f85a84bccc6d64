"""How often a sweep runs. Apart from the sweeps, so that beat need not load the rules."""

from enum import StrEnum

from callboard.settings import Settings


class Pace(StrEnum):
    TICK = "tick"  # for what someone waits on; its cost must follow what is due
    INTERVAL = "interval"  # for repairs after a crash
    MINUTE = "minute"  # for housekeeping

    def seconds(self, settings: Settings) -> float:
        interval = settings.heartbeat_interval
        return {Pace.TICK: min(1, interval / 2), Pace.INTERVAL: interval, Pace.MINUTE: 60}[self]
