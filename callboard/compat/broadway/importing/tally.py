"""What an import copied, what it repaired, and what it could not take."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from callboard.common.errors import Invalid, TooLarge

KINDS = ("course", "configuration", "run", "job", "log", "worker")


class Note(NamedTuple):
    kind: str
    id: str
    why: str


@dataclass
class Tally:
    copied: Counter[str] = field(default_factory=Counter)
    present: Counter[str] = field(default_factory=Counter)  # here already, and left as it is
    repaired: list[Note] = field(default_factory=list)
    skipped: list[Note] = field(default_factory=list)

    def count(self, kind: str, *, new: bool) -> None:
        (self.copied if new else self.present)[kind] += 1

    def repair(self, kind: str, its_id: object, why: str) -> None:
        self.repaired.append(Note(kind, str(its_id), why))

    def skip(self, kind: str, its_id: object, why: str) -> None:
        self.skipped.append(Note(kind, str(its_id), why))

    @contextmanager
    def skipping_if_bad(self, kind: str, its_id: object) -> Iterator[None]:
        """One bad document must not stop the rest."""
        try:
            yield
        except (Invalid, TooLarge) as error:
            self.skip(kind, its_id, str(error))
