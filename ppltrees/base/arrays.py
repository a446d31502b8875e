"""Array type names, and the one way that hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Bits = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, reorder_sums: bool = False) -> Function:
    """Compile with numba on first call: free to run in threads, and cached on disk if any folder is writable."""
    import numba

    fastmath = {"reassoc", "contract"} if reorder_sums else False
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def compiled_summing(function: Function) -> Function:
    """Like `compiled`, but sums may be taken in any order, which lets them use vector instructions."""
    return compiled(function, reorder_sums=True)
