"""Array type names, and the one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bits = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with numba on first call: cached on disk, and free to run in threads."""
    import numba

    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
