"""A user's own generator: a Pyro function that draws a causal model and returns it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ppltrees.base.errors import InputError
from ppltrees.base.user_code import load_function
from ppltrees.scm.network import Network
from ppltrees.scm.program import isolated


@dataclass(frozen=True)
class UserGenerator:
    """`source` is a function, or its name as "file.py:function" or "module:function"."""

    source: str | Callable[[], object]

    @property
    def name(self) -> str:
        return self.source if isinstance(self.source, str) else getattr(self.source, "__qualname__", "a callable")

    @cached_property
    def _function(self) -> Callable[[], object]:
        return load_function(self.source) if isinstance(self.source, str) else self.source

    def __reduce__(self) -> tuple[type, tuple[object]]:
        """A spawned worker loads the function again, since one read from a file cannot be sent to it."""
        return type(self), (self.source,)

    def draw(self, random: np.random.Generator) -> Network:
        function = self._function
        try:
            with isolated(random):
                model = function()
                if callable(model):
                    model = Network.from_pyro(model)
        except Exception as error:
            raise InputError(f"generator {self.name} raised {type(error).__name__}: {error}") from error
        if not isinstance(model, Network):
            raise InputError(f"generator {self.name} must return a Pyro model or a Network, not {type(model).__name__}")
        return model
