"""The manual's pages that are generated from the code. `make docs` writes them."""

from pathlib import Path

from tools.reference import commands, limits, settings

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
PAGES = {"commands.md": commands.page, "settings.md": settings.page, "limits.md": limits.page}
