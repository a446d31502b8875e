"""Array type names."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bits = NDArray[np.uint8]


def sums_by(groups: ArrayLike, values: ArrayLike, count: int) -> Floats:
    """The sum of the values in each of `count` numbered groups."""
    return np.asarray(np.bincount(groups, values, count), np.float64)


class _AsNestedLists:
    """Tells pydantic how to store an array, without importing pydantic before a file is read or written."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        as_lists = core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist)
        return core_schema.no_info_plain_validator_function(_finite_array, serialization=as_lists)


def _finite_array(lists: Any) -> Floats:
    try:
        array = np.array(lists, dtype=np.float64)
    except TypeError as error:
        raise ValueError("it is not an array of numbers") from error
    if not np.isfinite(array).all():
        raise ValueError("it holds a number that is not finite")
    return array


# For the fields of a dataclass that is saved in a model file.
Stored = Annotated[Floats, _AsNestedLists]
