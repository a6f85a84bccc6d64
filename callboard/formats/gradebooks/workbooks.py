"""The cells of an `.xlsx` workbook, as text."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from callboard.common import archives, limits
from callboard.common.archives import Bounds
from callboard.common.errors import CallboardError, Invalid, TooLarge

Sheet = list[tuple[int, list[str]]]  # the rows that hold anything, with their numbers


def read_sheets(data: bytes, what: str) -> list[Sheet]:
    """The visible sheets. A formula gives the value that was saved with it."""
    sheets: dict[str, Sheet] = {}
    room = limits.WORKBOOK_CELLS
    try:
        bounds = Bounds(limits.WORKBOOK_BYTES, limits.WORKBOOK_PARTS)
        with archives.open_archive(io.BytesIO(data), bounds, what), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it skips
            for title, number, cells in _rows(data):
                if (room := room - max(1, len(cells))) < 0:
                    raise TooLarge(f"{what} is over the limit of {limits.WORKBOOK_CELLS} cells")
                if any(cells):
                    sheets.setdefault(title, []).append((number, cells))
    except TooLarge:
        raise
    except Exception as error:  # openpyxl has no one error for a damaged file
        why = "" if isinstance(error, CallboardError) else f" ({type(error).__name__})"
        raise Invalid(
            f"{what} is a workbook that can't be read{why}; save it as .xlsx or CSV"
        ) from None
    return list(sheets.values())


def _rows(data: bytes) -> Iterator[tuple[str, int, list[str]]]:
    import openpyxl  # slow to load, and seldom needed

    book: Any = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    with closing(book):
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs state them wrongly
                for number, cells in enumerate(sheet.iter_rows(), 1):
                    yield sheet.title, number, list(map(_as_shown, cells))


def _as_shown(cell: Any) -> str:
    """The id 7 in the format `000` is `007`."""
    value = cell.value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value)
