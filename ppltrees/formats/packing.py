"""Large arrays inside a JSON document: little-endian, compressed with zlib and written in base 64."""

from __future__ import annotations

import base64
import binascii
import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.errors import InputError


def packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 3)).decode()


def unpacked(text: str, name: str, most_bytes: int) -> bytes:
    try:
        stream = zlib.decompressobj()
        content = stream.decompress(base64.b64decode(text, validate=True), most_bytes + 1)
    except (binascii.Error, zlib.error) as error:
        raise _damaged(name) from error
    if not stream.eof:
        raise _damaged(name)
    return content


def packed_array(array: NDArray[Any], dtype: str) -> str:
    return packed(array.astype(dtype, copy=False).tobytes())


def unpacked_array(
    text: str, name: str, dtype: str, shape: tuple[int, ...], least: Any = -np.inf, most: Any = np.inf
) -> NDArray[Any]:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if len(content := unpacked(text, name, size)) != size:
        raise _damaged(name)
    array = np.frombuffer(content, dtype).reshape(shape).copy()
    if ((array < least) | (array > most)).any():
        raise _damaged(name)
    return array


def _damaged(name: str) -> InputError:
    return InputError(f"its array {name!r} is damaged")
