"""What templates call to spell a value or lay out a chart."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from flask import g, request, url_for
from markupsafe import Markup

from callboard.common import limits
from callboard.common.ids import random_id
from callboard.common.times import spell_time
from callboard.common.wording import counted, spell_points, spell_seconds, spell_wait
from callboard.formats.autograders import markup
from callboard.formats.gradebooks.lines import above_maximum

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")

# A tone is a colour and a shape. The word always stands beside it.
_TONES = {
    "good": "active complete passed graded deployed ready published",
    "busy": "running deploying registering starting draining stopping pending",
    "warn": "cooling partially_deployed timed_out out_of_memory warning",
    "bad": "dead no_sandbox failed grader_error host_error deploy_failed sick rejected problem "
    "error",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}


def label(word: str) -> str:
    return word.replace("_", " ").capitalize()


def tone(word: str) -> str:
    return _TONE_OF.get(word.lower(), "idle")


def badge(word: str, other_tone: str | None = None) -> Markup:
    return Markup('<span class="badge {}">{}</span>').format(other_tone or tone(word), label(word))


def shares(finished: int, endings: Counter[str]) -> list[tuple[str, int]]:
    """A run's finished jobs by tone, for a meter. `endings` are all but the graded ones."""
    graded = max(0, finished - endings.total())
    return [("good", graded), *((tone(status), endings[status]) for status in sorted(endings))]


def ago(moment: datetime, now: datetime) -> Markup:
    seconds = (now - moment).total_seconds()
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(timespec="seconds"),
        f"{moment:%Y-%m-%d %H:%M:%S} UTC",
        f"{spell_seconds(seconds)} ago" if seconds >= 1 else "just now",
    )


def when(moment: datetime | None) -> Markup:
    """As the clocks of the page's course show it."""
    if moment is None:
        return Markup()
    spelt = spell_time(moment, g.settings.time_zone)
    return Markup('<time datetime="{}">{}</time>').format(moment.isoformat(), spelt)


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(0, seconds) * 1000:.{1 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 10 else spell_seconds(seconds)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def link(page: str, **values: Any) -> str:
    return url_for(f"dashboard.{page}", **values)


def here(**changes: str | None) -> str:
    """This page, with some of its query changed or dropped."""
    query = {name: value for name, value in (request.args.to_dict() | changes).items() if value}
    return "?" + urlencode(query)


def ceiling(values: Sequence[int | None]) -> int:
    """A round, even number for the top of a chart, so that its middle line is a whole one."""
    peak = max(2, *(value or 0 for value in values))
    unit = 10 ** int(math.log10(peak))
    tops = (int(unit * step) for step in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10))
    return next(top for top in tops if top >= peak and top % 2 == 0)


def stretches(values: Sequence[int | None], top: int) -> list[tuple[int, int, str]]:
    """A line's unbroken parts: where each starts and ends, and its points. A value is 1 wide."""
    found = []
    for is_known, group in groupby(enumerate(values), lambda point: point[1] is not None):
        if is_known:
            heights = [(x, f"{100 - 100 * (value or 0) / top:.1f}") for x, value in group]
            (start, first), (end, last) = heights[0], heights[-1]
            points = " ".join(f"{x}.5,{y}" for x, y in heights)
            found.append((start, end + 1, f"{start},{first} {points} {end + 1},{last}"))
    return found


FILTERS: dict[str, Callable[..., Any]] = {
    "above_maximum": above_maximum,
    "ago": ago,
    "badge": badge,
    "bytes": limits.spell_bytes,
    "counted": counted,
    "duration": duration,
    "label": label,
    "number": "{:,}".format,
    "plain": lambda text: _COLOUR_CODES.sub("", text),
    "points": lambda points: spell_points(round(points, 2)),
    "rendered": markup.as_html,
    "seconds": spell_seconds,
    "sentence": sentence,
    "tone": tone,
    "wait": spell_wait,
    "when": when,
}
GLOBALS: dict[str, Callable[..., Any]] = {
    "ceiling": ceiling,
    "here": here,
    "link": link,
    "random_id": random_id,
    "shares": shares,
    "stretches": stretches,
    "url_for": url_for,
}
