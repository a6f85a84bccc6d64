"""What Classroom's commands install. A job has no root and no network, so that is done apart."""

import re
import shlex
from collections.abc import Callable, Collection

from callboard.common.decoding import decode
from callboard.common.errors import Invalid
from callboard.common.text import listed, quoted
from callboard.formats.autograders.spec import REQUIREMENTS

_START = r"(?P<start>(?:^|[;&|(]|\bthen\b)[ \t]*)"
_SUDO = re.compile(rf"{_START}sudo(?: +-\w+)* +", re.MULTILINE)
_WORDS = r"""(?P<words>(?:[ \t]+(?:\\\n|(?!\d?>)(?:"[^"\n]*"|'[^'\n]*'|[^\s;&|()<>#"'])+))*)"""
_PIP = re.compile(rf"{_START}(?:python[\d.]* +-m +)?pip[\d.]* +install{_WORDS}", re.MULTILINE)
_APT = re.compile(rf"{_START}(?:\w+=\S* +)?apt(?:-get)?(?= ){_WORDS}", re.MULTILINE)
_DOES_NOTHING = re.compile(r"[\s:;&]*")
_FETCHES = re.compile(r"\b(npm (?:install|ci|i)|yarn|bundle install|mvnw?|gradlew?|curl|wget)\b")
_BARE_PYTHON = re.compile(r"\bpython(?![\w.])")
_TAKE_A_VALUE = {"-r", "--requirement", "-c", "--constraint", "-f", "--find-links", "-i"}
_TAKE_A_VALUE |= {"--index-url", "--extra-index-url"}


class Installs:
    def __init__(self, names: Collection[str], read: Callable[[str], bytes]) -> None:
        self.packages: list[str] = []  # as lines of a requirements.txt
        self._own = decode(read(REQUIREMENTS), REQUIREMENTS) if REQUIREMENTS in names else ""
        self._system: set[str] = set()
        self._left: list[str] = []

    def taken_from(self, script: str) -> str:
        """The script with `:` for each install, and no `sudo`. Empty if nothing else is in it."""
        script = _SUDO.sub(r"\g<start>", script)
        script = _APT.sub(self._take_apt, _PIP.sub(self._take_pip, script))
        self._left.append(script)
        return "" if _DOES_NOTHING.fullmatch(script) else script

    def requirements(self) -> list[str]:
        lines = [*self._own.splitlines(), *dict.fromkeys(self.packages)]
        if not lines and any(map(_BARE_PYTHON.search, self._left)):
            return ["# Only for `python`, which a system may have as `python3` alone."]
        return lines

    def notes(self) -> list[str]:
        notes = []
        if self.packages:
            wanted = listed({*self.packages})
            notes.append(f'pip installs {wanted} once on "host"; another image must have that')
        if self._system:
            notes.append(f"apt is not run, so the worker or image needs {listed(self._system)}")
        if fetching := {name for script in self._left for name in _FETCHES.findall(script)}:
            notes.append(f"{listed(fetching)} may need `networking = true` in a callboard.toml")
        return notes

    def _take_pip(self, install: re.Match[str]) -> str:
        words = iter(_split(install["words"]))
        for word in words:
            if word in _TAKE_A_VALUE:
                value = next(words, "").removeprefix("./")
                self.packages += [f"{word} {value}"] * (value != REQUIREMENTS)
            # `.` is the student's own code, of which the autograder has only the start.
            elif not word.startswith(("-", ".")) and word != "pip":
                self.packages.append(word)
        return f"{install['start']}:"

    def _take_apt(self, install: re.Match[str]) -> str:
        action, *packages = [it for it in _split(install["words"]) if it[:1] != "-"] or [""]
        self._system.update(packages if action == "install" else [])
        return f"{install['start']}:"


def _split(words: str) -> list[str]:
    try:
        return shlex.split(words.replace("\\\n", " "))
    except ValueError as error:
        raise Invalid(f"the command with {quoted(words.strip())} is not whole: {error}") from None
