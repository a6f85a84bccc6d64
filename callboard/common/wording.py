"""Counts, points and spans of time, as a sentence gives them."""

_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spell_points(points: float | None) -> str:
    """`7.5` or `10`, never `1e+06` or `0.30000000000000004`."""
    return "" if points is None else f"{round(points, 4) + 0:.4f}".rstrip("0").rstrip(".")


def spell_seconds(seconds: float) -> str:
    """Roughly: `45 s`, `12 min`, `3 h`. A unit is used from two of it on, so no error is large."""
    for unit, name in _UNITS:
        if seconds >= 2 * unit:
            return f"{seconds / unit:.0f} {name}"
    return f"{max(0, seconds):.0f} s"


def spell_wait(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    return f"about {spell_seconds(max(1, seconds))}" if seconds else "none"
