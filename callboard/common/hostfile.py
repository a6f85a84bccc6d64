"""Horovod's list of hosts: one `host` or `host:slots` on each line."""

import re
from collections import Counter
from collections.abc import Iterable

from callboard.common.errors import Invalid
from callboard.common.text import quoted

Hosts = dict[str, int | None]  # each host's slots, where the line gives them

_HOST = r"[^\s:#]+"
_LINE = re.compile(rf"({_HOST})(?:\s*:\s*([0-9]{{1,9}}))?")


def parse(text: str) -> Hosts:
    """Blank lines and `#` comments are skipped. Of two lines for a host, the last counts."""
    hosts: Hosts = {}
    for number, line in enumerate(text.splitlines(), 1):
        if line := line.partition("#")[0].strip():
            if not (match := _LINE.fullmatch(line)):
                raise Invalid(f"line {number}, {quoted(line)}, is not host or host:slots")
            hosts[match[1]] = int(match[2]) if match[2] else None
    return hosts


def render(workers: Iterable[tuple[str, int]]) -> str:
    """Adds up the slots of workers on one host. A name that can't be a line is left out."""
    slots: Counter[str] = Counter()
    for host, count in workers:
        if count and host.isprintable() and re.fullmatch(_HOST, host):
            slots[host] += count
    return "".join(f"{host}:{count}\n" for host, count in sorted(slots.items()))
