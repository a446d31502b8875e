"""Episodes on any networks: of states, numbers or both, and with hidden causes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError
from ppltrees.scm.network import Network
from ppltrees.scm.program import unused_name
from ppltrees.simulation.experiments import HIDDEN, confounded_by, projected_graph
from ppltrees.simulation.generators import UserGenerator
from ppltrees.simulation.varied_systems import varied_system

Generator = Network | str | Callable[[], object]
VARIED = "varied"


@dataclass(frozen=True, repr=False, eq=False)
class SystemEpisodes(Described):
    """`values` is (episodes, steps, variables), with a state as its position, and `targets` (episodes, steps).

    `edges` and `confounded`, both (episodes, variables, variables), are the hidden truth among the observed variables.
    """

    values: Floats | Ints
    targets: Ints
    edges: Bools
    confounded: Bools
    networks: tuple[Network, ...]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def intervened(self) -> Bools:
        """True where a cell of `values` was set."""
        return np.asarray(self.targets[..., None] == np.arange(self.values.shape[-1]))

    def network(self, episode: int) -> Network:
        return self.networks[episode]

    def table(self, episode: int) -> pd.DataFrame:
        """One episode as `discover` takes it, with a "target" column."""
        network, columns = self.networks[episode], {}
        for name, codes in zip(network.observed, self.values[episode].T, strict=True):
            domain = network.variable(name).domain
            columns[name] = domain.decode(codes.astype(domain.dtype))
        targets = np.array(network.observed)[self.targets[episode]]
        return pd.DataFrame(columns | {unused_name("target", columns): targets})

    def describe(self) -> Description:
        return Description("Episodes", dict(zip(("episodes", "steps", "variables"), self.values.shape, strict=True)))


def system_episodes(
    count: int, steps: int, size: int, generator: Generator, random: np.random.Generator
) -> SystemEpisodes:
    """Each step sets one variable, as `Network.experiment` does. `size` is that of the "varied" systems alone."""
    if isinstance(generator, Network):
        networks = [generator] * count
    elif generator == VARIED:
        networks = [varied_system(size, random, hidden=size > 1 and random.random() < HIDDEN) for _ in range(count)]
    else:
        own = UserGenerator(generator)
        networks = [own.draw(random) for _ in range(count)]
    if len(sizes := {len(network.observed) for network in networks}) > 1:
        raise InputError(f"episodes need equally many observed variables, but the generator drew {sorted(sizes)}")
    values, targets, edges, confounded = zip(*(_episode(each, steps, random) for each in networks), strict=True)
    return SystemEpisodes(np.array(values), np.array(targets), np.array(edges), np.array(confounded), tuple(networks))


def _episode(network: Network, steps: int, random: np.random.Generator) -> tuple[Floats | Ints, Ints, Bools, Bools]:
    names, column = network.observed, unused_name("target", network.names)
    table = network.experiment(steps, 1.0, random, column=column)
    domains = (network.variable(name).domain for name in names)
    codes = [
        each.encode(table[name]) if each.is_discrete else table[name] for name, each in zip(names, domains, strict=True)
    ]
    edges, hidden_causes = projected_graph(network)
    return (
        np.column_stack(codes),
        pd.Index(names).get_indexer(pd.Index(table[column])),
        edges,
        confounded_by(hidden_causes),
    )
