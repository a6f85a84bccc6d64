"""Vectors as the protocols send them."""

import base64
import math
import struct
from collections.abc import Sequence


def as_base64(vector: Sequence[float | None]) -> str:
    """Little-endian float32. `None` is JSON's stand-in for NaN."""
    numbers = (math.nan if number is None else number for number in vector)
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *numbers)).decode()
