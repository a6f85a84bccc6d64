"""Stand-in GPUs."""

import os


def install_nvidia_smi(folder, listing, status=0):
    """Gives a PATH on which `nvidia-smi -L` prints `listing`."""
    (program := folder / "nvidia-smi").write_text(
        f"#!/bin/sh\ncat <<'END'\n{listing}\nEND\nexit {status}\n"
    )
    program.chmod(0o755)
    return f"{folder}:{os.defpath}:{os.environ['PATH']}"


def stand_ins(count):
    return [{"id": f"GPU-{number}", "name": "Stand-in"} for number in range(count)]
