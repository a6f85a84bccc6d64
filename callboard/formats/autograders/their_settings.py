"""Other systems' settings files, of which Callboard reads only the keys that it knows."""

from typing import Any, TypeVar

import msgspec
import yaml

from callboard.common import bounded_yaml
from callboard.common.decoding import decode
from callboard.common.errors import Invalid

T = TypeVar("T")


class _Loader(yaml.SafeLoader):
    """Reads a value with a tag of the writer's own, such as a Ruby time, as null."""


_Loader.add_multi_constructor("!", lambda *_: None)


def _parse(data: bytes, name: str) -> Any:
    """JSON or YAML, by the file's name."""
    text = decode(data, name)
    try:
        if name.endswith(".json"):
            return msgspec.json.decode(text)
        return bounded_yaml.load(text, _Loader, name)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise Invalid(f"{name} can't be read: {' '.join(str(error).split())}") from None


def load(data: bytes, name: str, shape: type[T]) -> T:
    try:
        return msgspec.convert(_parse(data, name), shape, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{name}: {error}") from None
