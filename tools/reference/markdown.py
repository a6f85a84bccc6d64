"""The little Markdown that the generated pages need."""

import re
from collections.abc import Iterable, Sequence


def document(title: str, source: str, blocks: Iterable[str]) -> str:
    notice = f"<!-- `make docs` writes this page from {source}. Edit that, not this. -->"
    return "\n\n".join([notice, f"# {title}", *blocks]) + "\n"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(_row, [headings, ["---"] * len(headings), *rows]))


def prose(text: str) -> str:
    """Help text on one line. Outside backticks, `<id>` and `*` are not markup."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"[<*]", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
