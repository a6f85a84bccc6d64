"""The libraries that Callboard is compared with, in an environment of their own."""

import os
from pathlib import Path

from callboard.formats.models import torch_environment

_REQUIREMENTS = (*torch_environment.REQUIREMENTS, "litserve==0.2.19")

ENV = {
    **os.environ,
    **torch_environment.NO_TELEMETRY,
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1"),
    "TOKENIZERS_PARALLELISM": "false",
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TQDM_DISABLE": "1",
}


def command(script: str, *arguments: object) -> list[str]:
    """Runs a file of `_peer_scripts/`. The first call on a machine installs over 1 GB."""
    python = torch_environment.python(lambda: None, _REQUIREMENTS)
    path = Path(__file__).with_name("_peer_scripts") / script
    return [str(python), "-I", str(path), *map(str, arguments)]
