"""The one way that hot loops are compiled, and the cache that keeps them between runs."""

import hashlib
import inspect
import pickle
import warnings
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from ppltrees.base.progress import COMPILING, report

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, reorder_sums: bool = False) -> Function:
    """Compile with numba on first call: free to run in threads, and cached on disk if any folder is writable."""
    fastmath = {"reassoc", "contract"} if reorder_sums else False
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath)(function)
    dispatcher._cache = _Cache(function)  # numba offers no other way to give one function its own cache.
    return cast(Function, dispatcher)


def compiled_summing(function: Function) -> Function:
    """Like `compiled`, but sums may be taken in any order, which lets them use vector instructions."""
    return compiled(function, reorder_sums=True)


class _Cache:
    """numba's cache, under a name that changes with all that the function uses, and whose failure costs only time.

    numba itself checks just the function's own file, so after an upgrade it would run the old code of the others.
    """

    cache_path = None

    def __init__(self, function: Any) -> None:
        self._function = function

    @cached_property
    def _on_disk(self) -> Any:
        self._function.__qualname__ += f"_{fingerprint(self._function)}"
        return FunctionCache(self._function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = self._on_disk.load_overload(signature, context)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            found = None
        if found is None:
            report(COMPILING, 0)
        return found

    def save_overload(self, signature: Any, code: Any) -> None:
        try:
            self._on_disk.save_overload(signature, code)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            _warn_once()


@cache
def _warn_once() -> None:
    message = "compiled code cannot be cached, so each run compiles it again; set NUMBA_CACHE_DIR to a writable folder"
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def fingerprint(function: Any) -> str:
    """A digest of the function's file and constants, and of those of every compiled function that it reaches."""
    digest, reached = hashlib.sha256(), [function]
    for each in reached:
        digest.update(_file_digest(inspect.getfile(each)))
        for name in _global_names(each.__code__):
            used = each.__globals__.get(name)
            if hasattr(used, "py_func") and used.py_func not in reached:
                reached.append(used.py_func)
            elif isinstance(used, np.ndarray):
                digest.update(used.tobytes())
            elif isinstance(used, int | float | tuple | np.generic):
                digest.update(repr(used).encode())
    return digest.hexdigest()[:12]


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


@cache
def _file_digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()
