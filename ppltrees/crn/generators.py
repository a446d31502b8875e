"""A user's own generator: a Pyro function that draws a causal model and returns it."""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import numpy as np

from ppltrees.base.errors import InputError, unknown_name
from ppltrees.scm.network import Network
from ppltrees.scm.program import isolated


@dataclass(frozen=True)
class UserGenerator:
    """`source` is a function, or its name as "file.py:function" or "module:function"."""

    source: str | Callable[[], object]

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else getattr(self.source, "__qualname__", "a callable")

    def draw(self, random: np.random.Generator) -> Network:
        function = _named_function(self.source) if isinstance(self.source, str) else self.source
        try:
            with isolated(random):
                model = function()
                if callable(model):
                    model = Network.from_pyro(model)
        except Exception as error:
            raise InputError(f"generator {self.name} raised {type(error).__name__}: {error}") from error
        if not isinstance(model, Network):
            raise InputError(f"generator {self.name} must return a Pyro model or a Network, not {type(model).__name__}")
        if len(model.observed) < len(model.names):
            raise InputError(f"generator {self.name} returned a model with latent variables; training takes none")
        return model


@cache
def _named_function(name: str) -> Callable[[], object]:
    home, _, function = name.rpartition(":")
    if not home:
        raise InputError(f"name a generator as file.py:function or module:function, not {name!r}")
    try:
        names = runpy.run_path(home) if home.endswith(".py") else vars(import_module(home))
    except Exception as error:
        raise InputError(f"cannot load generator {name}: {type(error).__name__}: {error}") from error
    functions: dict[str, Callable[[], object]] = {key: value for key, value in names.items() if callable(value)}
    if function not in functions:
        raise unknown_name("function", function, functions, f"in {home}")
    return functions[function]
