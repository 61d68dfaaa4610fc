"""Models as compressed JSON, which is how they are stored."""

import gzip
from typing import TypeVar

from pydantic import BaseModel

Packed = TypeVar("Packed", bound=BaseModel)


def pack(model: BaseModel) -> bytes:
    """A model as gzipped JSON, which `unpack` reads."""
    return gzip.compress(model.model_dump_json().encode(), compresslevel=3)


def unpack(kind: type[Packed], content: bytes) -> Packed:
    """The model that `pack` wrote, validated as `kind`."""
    return kind.model_validate_json(gzip.decompress(content))
