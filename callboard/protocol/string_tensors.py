"""The binary form of a `BYTES` tensor: each element after its length, in 4 little-endian bytes."""

from collections.abc import Iterable, Iterator

_LENGTH_BYTES = 4


def pack(texts: Iterable[str]) -> bytes:
    encoded = (text.encode(errors="replace") for text in texts)
    return b"".join(len(data).to_bytes(_LENGTH_BYTES, "little") + data for data in encoded)


def unpack(data: bytes) -> Iterator[str]:
    """Raises `ValueError`, in words that can follow the tensor's name."""
    end = 0
    while end < len(data):
        start = end + _LENGTH_BYTES
        end = start + int.from_bytes(data[end:start], "little")
        if end > len(data):
            raise ValueError("is cut short; expected a 4-byte length before each element")
        try:
            yield data[start:end].decode()
        except UnicodeDecodeError:
            raise ValueError("holds bytes that are no text; expected UTF-8") from None
