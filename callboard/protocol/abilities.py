"""What workers offer and jobs need: runners, permissions and `key=value` labels.

A set of them is stored as one string, so that an index can group by it. A worker's string names
its pool.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from marshmallow import fields
from marshmallow.validate import Length, Regexp

from callboard.common import limits

_LABEL_PART = Regexp(
    r"[-\w./:]{1,100}\Z", error="Must be 1 to 100 letters, digits, '-', '_', '.', '/' or ':'."
)
FILES = "files"  # fetching uploaded files, which Broadway's graders can't
ABILITY = Regexp(r"[-\w]{1,100}\Z", error="Must be one word.")


def labels_field(**options: Any) -> fields.Dict:
    return fields.Dict(
        keys=fields.String(validate=_LABEL_PART),
        values=fields.String(validate=_LABEL_PART),
        validate=Length(max=limits.LABELS),
        **options,
    )


def from_labels(labels: Mapping[str, str]) -> list[str]:
    return sorted(f"{key}={value}" for key, value in labels.items())


def to_labels(abilities: Iterable[str]) -> dict[str, str]:
    return dict(ability.split("=", 1) for ability in abilities if "=" in ability)


def join(abilities: Iterable[str]) -> str:
    return " ".join(sorted(set(abilities)))


def lacking(offered: str, needed: str) -> set[str]:
    return set(needed.split()) - set(offered.split())


def cover(offered: str, needed: str) -> bool:
    return not lacking(offered, needed)
