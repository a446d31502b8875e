"""Finding a user's function from its name on the command line."""

import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ppltrees.base.errors import InputError, unknown_name


def load_function(reference: str) -> Callable[..., Any]:
    """`module:function` or `file.py:function`. The user's folder joins the import path, as it does for a script."""
    home, _, name = reference.rpartition(":")
    if not home or not name:
        raise InputError(f"{reference!r} does not name a function: write module:function or file.py:function")
    is_file = home.endswith(".py")
    if (folder := str((Path(home).parent if is_file else Path()).resolve())) not in sys.path:
        sys.path.insert(0, folder)
    try:
        names = runpy.run_path(home) if is_file else vars(import_module(home))
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {home}: {type(error).__name__}: {error}") from error
    functions: dict[str, Callable[..., Any]] = {key: value for key, value in names.items() if callable(value)}
    if name not in functions:
        raise unknown_name("function", name, functions, f"in {home}")
    return functions[name]
