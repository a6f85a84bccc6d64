"""Asking systemd about a unit."""

import subprocess

_ANSWER_SECONDS = 30


def properties(unit: str, *names: str, of_user: bool = False) -> dict[str, str]:
    """Empty where systemd does not run. `of_user` asks this user's own manager."""
    manager = "--user" if of_user else "--system"
    command = ["systemctl", manager, "show", f"--property={','.join(names)}", "--", unit]
    try:
        shown = subprocess.run(command, capture_output=True, text=True, timeout=_ANSWER_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return dict(line.split("=", 1) for line in shown.stdout.splitlines() if "=" in line)
