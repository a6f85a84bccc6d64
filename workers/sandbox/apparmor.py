"""Ubuntu's restriction of user namespaces, since 24.04, and the profile that lifts it for bwrap."""

import hashlib
import os
import re
import shlex
from pathlib import Path

_RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


def restricts_user_namespaces() -> bool:
    try:
        return _RESTRICTION.read_text().strip() == "1"
    except OSError:
        return False


def allowing(bwrap: Path) -> str:
    """One line for a shell, which writes a profile for this very file and loads it."""
    real = os.fsencode(bwrap.resolve())  # AppArmor knows a program by where links end
    name = f"callboard-bwrap-{hashlib.sha256(real).hexdigest()[:8]}"  # a machine may have several
    path = re.sub(rb"[^-\w./ ]", lambda found: b"\\x%02x" % found[0][0], real).decode()
    profile = f'abi <abi/4.0>, profile {name} "{path}" flags=(unconfined) {{ userns, }}'
    file = f"/etc/apparmor.d/{name}"
    return (
        f"printf '%s\\n' {shlex.quote(profile)} | sudo tee {file} && sudo apparmor_parser -r {file}"
    )
