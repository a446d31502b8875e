"""Markov chains through ArviZ: the one check of convergence, and the one export of draws."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppltrees.base.arrays import Floats

# With 100 effective draws a probability is good to 0.05. R-hat is the worst of many traces, so 1.01 is too strict.
MOST_R_HAT = 1.05
FEWEST_EFFECTIVE_DRAWS = 100
# Chains that each stand still, in different places, have an infinite R-hat, which a JSON file cannot hold.
R_HAT_OF_STUCK_CHAINS = 99.0

# A variable's axes after chain and draw, and its values.
Draws = tuple[tuple[str, ...], ArrayLike]


@dataclass(frozen=True)
class Diagnostics:
    """The worst split R-hat and effective sample size over the watched traces, after `moves` moves."""

    r_hat: float
    effective_draws: float
    converged: bool
    moves: int

    @property
    def problems(self) -> tuple[str, ...]:
        if self.converged:
            return ()
        figures = f"R-hat {self.r_hat:.2f}, {self.effective_draws:,.0f} effective draws"
        return (f"The chains did not converge ({figures}), so some probabilities are unreliable.",)

    @property
    def facts(self) -> dict[str, object]:
        return {"converged": self.converged, "worst_r_hat": self.r_hat, "effective_draws": round(self.effective_draws)}


def diagnose(traces: Floats, moves: int = 0) -> Diagnostics:
    """`traces` is (chains, draws, quantities). A quantity that is the same in every draw is passed over."""
    moving = traces[..., np.ptp(traces, axis=(0, 1)) > 0]
    if not moving.shape[-1]:
        return Diagnostics(1.0, float(traces.shape[0] * traces.shape[1]), True, moves)
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        r_hats = array_stats.rhat(moving, chain_axis=0, draw_axis=1, method="split")
        sizes = array_stats.ess(moving, chain_axis=0, draw_axis=1, method="mean")
    r_hat = float(np.nan_to_num(r_hats, nan=np.inf).max().clip(max=R_HAT_OF_STUCK_CHAINS))
    effective = float(np.nan_to_num(sizes).min())
    return Diagnostics(r_hat, effective, r_hat <= MOST_R_HAT and effective >= FEWEST_EFFECTIVE_DRAWS, moves)


def inference_data(
    sampled: Mapping[str, Mapping[str, Draws]],
    fixed: Mapping[str, Mapping[str, Draws]] | None = None,
    labels: Mapping[str, Any] | None = None,
) -> Any:
    """ArviZ's groups, by name. The values of a `sampled` group begin with the axes chain and draw.

    `labels` has the coordinates of the other axes.
    """
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ announces its next version.
        import arviz
    import xarray

    def group(variables: Mapping[str, Draws], leading: tuple[str, ...]) -> xarray.Dataset:
        dataset = xarray.Dataset({name: ((*leading, *axes), values) for name, (axes, values) in variables.items()})
        return dataset.assign_coords(
            {axis: (labels or {}).get(str(axis), np.arange(size)) for axis, size in dataset.sizes.items()}
        )

    groups = {name: group(variables, ("chain", "draw")) for name, variables in sampled.items() if variables}
    groups |= {name: group(variables, ()) for name, variables in (fixed or {}).items() if variables}
    tree = xarray.DataTree.from_dict(groups)
    # Python 3.11 gets ArviZ 0.23, whose compare and summary refuse a DataTree.
    return getattr(arviz, "from_datatree", lambda same: same)(tree)
