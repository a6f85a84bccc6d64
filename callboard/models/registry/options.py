"""How two versions' options differ."""

from dataclasses import dataclass

from callboard.common.limits import spell_bytes
from callboard.models.records import Version

_NOT_OPTIONS = {"root", "tokenizer", "config", "notes", "env", "memory_bytes"}


@dataclass(frozen=True)
class Difference:
    """Each side is in words, and never a variable's value."""

    option: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.option}: {self.before} -> {self.after}"


def differences(before: Version, after: Version) -> list[Difference]:
    was, now = before.spec, after.spec
    found = [
        Difference(key.removesuffix("_limit"), _spell(key, was.get(key)), _spell(key, now.get(key)))
        for key in sorted((was.keys() | now.keys()) - _NOT_OPTIONS)
        if was.get(key) != now.get(key)
    ]
    old, new = before.env, after.env
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            state = "not set" if name not in new else "changed" if name in old else "set"
            found.append(Difference(f"env {name}", "set" if name in old else "not set", state))
    return found


def since_last(versions: list[Version]) -> tuple[int | None, list[Difference]]:
    """The version before the newest that has files, and how the newest differs from it."""
    last = next((version for version in reversed(versions[:-1]) if version.file), None)
    return (last.number, differences(last, versions[-1])) if last else (None, [])


def _spell(key: str, value: object) -> str:
    if value is None:
        return "not set"
    if isinstance(value, bool):
        return "on" if value else "off"
    if key == "memory_limit" and isinstance(value, int):
        return spell_bytes(value)
    return repr(value)
