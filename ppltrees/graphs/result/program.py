"""The likelihood behind the score, as a Pyro model."""

from collections.abc import Mapping, Sequence

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine

from ppltrees.base.arrays import Floats
from ppltrees.base.errors import InputError
from ppltrees.graphs.fitting.mechanisms import cell_indices, family_counts, table_prior
from ppltrees.tables.encoded import EncodedTable


def table_model(
    table: EncodedTable, parents: Mapping[str, Sequence[str]], strengths: Mapping[str, Floats | None]
) -> None:
    """Draw each variable's concentration and table, then observe its column wherever it was not set.

    `strengths` has each variable's `GraphPrior.strengths`. The score is this model's evidence.
    """
    if table.missing_cells:
        raise InputError("the Pyro model observes every cell, so it needs a table with none missing")
    for child, name in enumerate(table.names):
        causes = [table.names.index(parent) for parent in parents.get(name, ())]
        natural = ~table.intervened[:, child]
        totals = family_counts(table.sizes, table.codes.T, natural, [*causes, child]).sum(axis=1)
        log_weights, priors = map(torch.tensor, table_prior(table, child, totals, strengths.get(name)))
        level = pyro.sample(f"concentration:{name}", dist.Categorical(logits=log_weights))
        rows = pyro.sample(f"table:{name}", dist.Dirichlet(priors[level].expand(len(totals), -1)).to_event(1))
        setting = torch.tensor(cell_indices(table.sizes, table.codes.T, causes)).long()
        with pyro.plate(f"rows:{name}", len(natural)), poutine.mask(mask=torch.BoolTensor(natural)):
            pyro.sample(
                f"value:{name}", dist.Categorical(rows[setting]), obs=torch.tensor(table.codes[:, child]).long()
            )
