"""How fast a row that sets one variable tells whether another follows it.

The measure is the Bhattacharyya distance between the child's distribution if it follows the value that was set, and if
it does not. It bounds the chance of confusing the two after n rows by exp(-n distance) (Kailath, 1967).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from ppltrees.base.arrays import Floats
from ppltrees.graphs.result.models import Models
from ppltrees.scm.domain import Codes
from ppltrees.scm.draws import ancestry, by_name
from ppltrees.scm.mechanisms.base import MechanismPosterior

NATURAL_ROWS, TESTED_ROWS = 2000, 128
# A number's natural values are stood for by this many quantiles.
NATURAL_VALUES = 7
# A number is set to these quantiles: far enough out to show its effects, and still where its mechanisms are known.
EXTREMES = (0.025, 0.975)


class Power:
    def __init__(self, models: Models, random: np.random.Generator) -> None:
        self.models, self.names = models, models.census.names
        self.levels = (random.permutation(TESTED_ROWS) + 0.5) / TESTED_ROWS
        self.natural = _natural_rows(models, random)
        self._commonest: dict[tuple[int, int], int] = {}
        for number, _ in reversed(Counter(models.case_of.ravel().tolist()).most_common()):
            child, parents = models.cases[number].family
            self._commonest |= {(parent, child): number for parent in parents}

    def values(self, variable: int) -> list[Any]:
        """The codes worth setting it to: every state, or a low and a high number."""
        if size := self.models.census.columns[variable].domain.size:
            return list(range(size))
        column = self.natural[self.names[variable]]
        # Three digits of the spread make a value that a person can dial in.
        digits = 2 - int(np.floor(np.log10(column.std() or 1.0)))
        return sorted({round(float(each), digits) for each in np.quantile(column, EXTREMES, method="inverted_cdf")})

    def shares(self, variable: int, codes: Sequence[Any]) -> Floats:
        """About how many of the natural rows are at each of these values, or further out."""
        column = self.natural[self.names[variable]]
        if self.models.census.columns[variable].domain.is_discrete:
            return np.array([np.mean(column == code) for code in codes])
        return np.array([min(np.mean(column <= code), np.mean(column >= code)) for code in codes])

    def distances(self, cause: int, effect: int, codes: Sequence[Any]) -> Floats:
        """For each value of the cause."""
        if (cause, effect) not in self._commonest:
            return np.zeros(len(codes))
        case = self.models.cases[self._commonest[cause, effect]]
        mechanism, (usual, weights) = self.models.fits.deferred(case.usual).mean(), self._usual_values(cause)

        def parents(values: Codes) -> list[Codes]:
            return [
                values if each == cause else self.natural[self.names[each]][:TESTED_ROWS]
                for each in case.family.parents
            ]

        chosen = parents(np.array(codes)[:, None])
        cells = mechanism.quantile(np.broadcast_to(self.levels, (len(codes), TESTED_ROWS)), chosen)
        unmoved = logsumexp(mechanism.log_prob(cells, parents(usual[:, None, None])), axis=0, b=weights[:, None, None])
        roots = np.exp(np.nan_to_num(unmoved - mechanism.log_prob(cells, chosen)).clip(-50, 50) / 2)
        # Hellinger's form is less noisy for a small distance, but misses the mass where the child never goes.
        small, whole = np.square(1 - roots).mean(axis=1) / 2, -np.log(roots.mean(axis=1))
        return np.asarray(np.where(whole > 0.05, whole, np.minimum(small, 0.05)))

    def _usual_values(self, variable: int) -> tuple[Codes, Floats]:
        column = self.natural[self.names[variable]]
        if size := self.models.census.columns[variable].domain.size:
            return np.arange(size), np.bincount(column, minlength=size) / len(column)
        return np.quantile(column, (np.arange(NATURAL_VALUES) + 0.5) / NATURAL_VALUES), np.full(
            NATURAL_VALUES, 1 / NATURAL_VALUES
        )


def _natural_rows(models: Models, random: np.random.Generator) -> Mapping[str, Codes]:
    """From one draw's mean mechanisms. All the draws agree closely on what is seen when nothing is set."""
    columns, variables = dict[str, Codes](), by_name(models.under(frozenset(), None)[0])
    for each in ancestry(variables, variables):
        mechanism = each.mechanism.mean() if isinstance(each.mechanism, MechanismPosterior) else each.known_mechanism()
        columns[each.name] = mechanism.quantile(
            random.uniform(1e-9, 1, NATURAL_ROWS), [columns[name] for name in each.parents]
        )
    return columns
