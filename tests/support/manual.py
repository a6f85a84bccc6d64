"""Reads the manual's pages: their headings, code blocks and `callboard` command lines."""

import re
import shlex
from itertools import dropwhile, groupby

from tests.support.paths import ROOT

README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CONTRIBUTING.md", *DOCS]

_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
_BEFORE_A_COMMAND = re.compile(r"sudo|-E|exec|do|then|\w+=.*")


def without_blocks(text):
    return _BLOCK.sub("", text)


def blocks(text, *languages):
    return [code for language, code in _BLOCK.findall(text) if language in languages]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", without_blocks(text), re.MULTILINE)
    return {re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def callboard_calls(text):
    """The arguments of each call, in shell blocks, after a console's `$`, and in backticks."""
    text = text.replace("\\\n", " ")
    lines = "".join(blocks(text, "sh", "bash")).splitlines()
    lines += re.findall(r"^ *\$ (.*)", "".join(blocks(text, "console")), re.MULTILINE)
    lines += re.findall(r"`(callboard\s[^`]+)`", without_blocks(text))
    for line in filter(re.compile(r"\bcallboard\s").search, lines):
        for _, words in groupby(_words(line), key=lambda word: set(word) <= set("|&;()")):
            program, *arguments = list(dropwhile(_BEFORE_A_COMMAND.fullmatch, words)) or [""]
            if program == "callboard" or program.endswith("bin/callboard"):
                yield arguments


def _words(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        yield from lexer
    except ValueError:  # a quotation goes on in the next line
        return
