"""The paper's CRN in use: fed one sample at a time, asked for the graph or for the outcome of an intervention."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import torch

from ppltrees.base.arrays import Floats, Ints
from ppltrees.base.errors import InputError, unknown_name
from ppltrees.crn.paper.networks import CRN, sample_numbers
from ppltrees.scm.builders import categorical
from ppltrees.scm.network import Network


class SummedBelief:
    """A belief about variables x0, x1, ... in causal order. `state` is the sum of the encodings of the `samples`."""

    def __init__(self, model: CRN) -> None:
        self._model = model
        with torch.no_grad():
            self._encodings = self._model.encodings()[0].double()
        self.names = tuple(f"x{position}" for position in range(self._model.settings.size))
        self.state = torch.zeros_like(self._encodings[0])
        self.samples = 0

    def observe(self, values: Sequence[int] | Ints | Mapping[str, int], target: str | int) -> SummedBelief:
        """The belief after one more sample, in which `target`, a name or a position, was set."""
        if isinstance(values, Mapping | pd.Series):
            values = [values.get(name, -1) for name in self.names]
        row = np.asarray(values)
        if row.shape != (len(self.names),) or not np.isin(row, (0, 1)).all():
            raise InputError(
                f"a sample gives 0 or 1 for each of {', '.join(self.names)}, not {values!r}; "
                'for other variables, use Belief("relational")'
            )
        name = f"x{target}" if isinstance(target, Integral) else target
        if name not in self.names:
            raise unknown_name("target", target, self.names)
        number = sample_numbers(torch.tensor(row.astype(int)), torch.tensor(self.names.index(name)))
        updated = copy(self)
        updated.state, updated.samples = self.state + self._encodings[int(number)], self.samples + 1
        return updated

    @property
    def edge_probabilities(self) -> pd.DataFrame:
        """From the graph decoder. Row is cause, column is effect."""
        causes, effects = pd.Index(self.names, name="cause"), pd.Index(self.names, name="effect")
        return pd.DataFrame(self._decoded()[0], index=causes, columns=effects)

    @property
    def network(self) -> Network:
        """The outcome decoder's predictions as a model, in which each variable may depend on all earlier ones."""
        tables = np.split(self._decoded()[1], np.cumsum(2 ** np.arange(1, len(self.names))))
        return Network(categorical(name, (0, 1), self.names[:at], tables[at]) for at, name in enumerate(self.names))

    def predict(self, do: Any) -> pd.Series[float]:
        """The chance that each variable is 1 under the intervention."""
        network, joint, chances = self.network, np.ones(()), []
        forced = network.state_indices(do)
        for name, variable in network.variables.items():
            joint = joint[..., None] * (np.eye(2)[forced[name]] if name in forced else variable.known_table())
            chances.append(joint[..., 1].sum() / joint.sum())
        return pd.Series(chances, index=pd.Index(self.names, name="variable"), name="probability")

    @torch.no_grad()
    def _decoded(self) -> tuple[Floats, Floats]:
        # The decoders know no longer episode than their training's, so a longer one is scaled down to that length.
        count = min(self.samples, self._model.settings.episode_steps)
        state = (self.state * count / max(self.samples, 1)).float()
        logits, conditionals = self._model.decode(state[None], torch.tensor([count], device=state.device))
        return logits[0].double().sigmoid().cpu().numpy(), conditionals[0].double().exp().cpu().numpy()
