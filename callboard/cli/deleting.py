"""What the commands that delete for good share."""

from callboard.cli.options import confirm
from callboard.cli.output import cell
from callboard.client.courses import Contents
from callboard.common.wording import counted


def confirm_deletion(name: str, contents: Contents) -> None:
    held = [counted(n, kind.removesuffix("s")) for kind, n in contents["records"].items() if n]
    with_what = f", with {', '.join(held)}" if held else ""
    confirm(f"This deletes {cell(name)} for good{with_what}.", by_typing=name)
