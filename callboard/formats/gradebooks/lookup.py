"""Finding a student on a roster by whatever a file or a folder calls them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from callboard.common.text import folded, letters, unaccented
from callboard.formats.gradebooks.rosters import Member, Roster


class _Index:
    def __init__(
        self, roster: Roster, key: Callable[[str], str], values: Callable[[Member], Iterable[str]]
    ) -> None:
        self._key = key
        self._members: defaultdict[str, list[Member]] = defaultdict(list)
        for member in roster.members:
            for found in set(map(key, values(member))) - {""}:
                self._members[found].append(member)

    def __call__(self, value: str) -> list[Member]:
        return self._members.get(self._key(value), [])


class Lookup:
    """Each method gives every member that fits best; more than one means that it can't tell."""

    def __init__(self, roster: Roster) -> None:
        self.by_lms_id = _Index(roster, _number, lambda member: [member.lms_id])
        self.by_github = _Index(roster, folded, lambda member: [member.github])
        self._groups = _Index(roster, letters, lambda member: [member.group])
        self._ids = [
            _Index(roster, folded, lambda member: [member.student.id]),
            _Index(roster, folded, lambda member: member.aliases),
            _Index(roster, _number, lambda member: member.aliases),
            _Index(roster, folded, lambda member: [member.student.email.partition("@")[0]]),
            self.by_github,
        ]
        self._names = [
            _Index(roster, letters, _name_orders),
            _Index(roster, unaccented, _name_orders),
        ]

    def by_id(self, alias: str) -> list[Member]:
        alias = alias.removeprefix("#")  # as on the roster
        return next(filter(None, (index(alias) for index in self._ids)), [])

    def by_group(self, name: str) -> list[Member]:
        """All of one group. Downloads drop punctuation, but `Team 1.1` is not `Team 11`."""
        alike = self._groups(name)
        if len({folded(member.group) for member in alike}) == 1:
            return alike
        return [member for member in alike if folded(member.group) == folded(name)]

    def by_name(self, name: str) -> list[Member]:
        return next(filter(None, (index(name) for index in self._names)), [])


def _number(text: str) -> str:
    """Spreadsheets drop leading zeros."""
    return (text.lstrip("0") or "0") if text.isdecimal() else ""


def _name_orders(member: Member) -> list[str]:
    """`Ada King Lovelace` is `lovelaceadaking` to Canvas, and `Lovelace, Ada King` on a list."""
    words = member.student.name.replace(",", " ").split()
    return [" ".join(words[turn:] + words[:turn]) for turn in range(len(words))]
