"""A broad prior over systems: states, numbers or both, with few parents or many, and with hidden causes."""

from dataclasses import replace

import numpy as np

from ppltrees.scm.network import Network
from ppltrees.simulation.varied_graphs import (
    Families,
    dense_families,
    layered_families,
    log_uniform,
    sparse_families,
    thinned,
    with_hidden_causes,
)
from ppltrees.simulation.varied_networks import state_counts, table_variables
from ppltrees.simulation.varied_sums import summed_variables

# The shares of the systems that are tables, additive logits, numbers, and a mix of states and numbers.
KINDS = {"tables": 0.35, "logits": 0.06, "numbers": 0.38, "mixed": 0.21}
NEARLY_EMPTY = 0.08
# Small dense graphs are complete, which would make links likely in pure noise. Large ones cost too much to train on.
USUAL_DENSE_VARIABLES, MOST_DENSE_VARIABLES = 20, 32


def varied_system(size: int, random: np.random.Generator, hidden: bool = False, only_tables: bool = False) -> Network:
    """`size` observed variables in causal order, after any latent ones."""
    kind = "tables" if only_tables else random.choice(list(KINDS), p=list(KINDS.values()))
    families = _graph(kind, size, random)
    families = thinned(families, random) if random.random() < NEARLY_EMPTY else families
    families = with_hidden_causes(families, random) if hidden else families
    states = _states(kind, len(families), random)
    variables = (table_variables if kind == "tables" else summed_variables)(states, families, random)
    latent = len(families) - size
    return Network([*(replace(each, latent=True) for each in variables[:latent]), *variables[latent:]])


def _graph(kind: str, size: int, random: np.random.Generator) -> Families:
    dense = {"tables": 0.0, "logits": 0.7}.get(kind, 0.1) * (size <= MOST_DENSE_VARIABLES)
    if random.random() < dense * min(1, size / USUAL_DENSE_VARIABLES) ** 2:
        return dense_families(size, random)
    layered = random.random() < (0.04 if kind == "tables" else 0.18)
    return (layered_families if layered else sparse_families)(size, random)


def _states(kind: str, count: int, random: np.random.Generator) -> list[int]:
    if kind == "tables":
        return state_counts(count, random)
    if kind == "logits":
        return [int(log_uniform(2, 12, random))] * count
    discrete = random.random(count) < (random.uniform(0.1, 0.8) if kind == "mixed" else 0)
    return list((discrete * (2 + random.binomial(5, random.uniform(0.02, 0.3), count))).tolist())
