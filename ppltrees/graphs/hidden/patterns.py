"""Readings of single links, revised by what several links show together.

Whatever its instruments say, a link from a variable that was never set may come of a latent factor or of a hidden
quantity that both ends measure. And once a child's hidden links are set aside, each cause must show without them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ppltrees.base.arrays import Bools, Floats
from ppltrees.graphs.draws import BOTH, CAUSE, HIDDEN, NEITHER, Links
from ppltrees.graphs.hidden.factors import factor_chances
from ppltrees.graphs.hidden.families import Families
from ppltrees.graphs.hidden.mediators import mediator_chances
from ppltrees.graphs.parent_sets import NO_PARENT, Parents, adjacency_of, edge_shares, from_membership
from ppltrees.graphs.scores.weights import FamilyWeights

# The chance that such a link is only the work of diffuse conditions, where those have half of the rows or more.
BROUGHT_BY_CONDITIONS = 0.15
# A cause that a child would gain in fewer of the draws than this is not tried.
WORTH_TRYING = 0.05


class Readings(NamedTuple):
    """`graphs` and `links` are (draws, variables, parents), and `probabilities` is (kinds of link, cause, effect)."""

    graphs: Parents
    links: Links
    probabilities: Floats


def with_patterns(read: Readings, families: Families, edge_price: float, random: np.random.Generator) -> Readings:
    constraints, data, size = families.weights.constraints, families.weights.data, len(families.usual)
    can_hide = np.array([families.can_be_confounded(each) and not families.was_set(each) for each in range(size)])
    untested = can_hide[:, None] & ~constraints.required
    among = adjacency_of(families.usual_graph) & untested
    mediated, factored = (
        mediator_chances(families, among) * untested,
        factor_chances(families, among, edge_price) * untested,
    )
    diffuse_share = float(data.conditions.sizes @ families.weights.regime_prior.diffuse / data.rows)
    brought = BROUGHT_BY_CONDITIONS * min(1.0, 2 * diffuse_share) * untested
    levels = random.random(read.graphs.shape)
    measures = levels < _at_links(mediated, read.graphs)
    read = _hidden(read, 1 - (1 - mediated) * (1 - factored) * (1 - brought), levels)
    return _confirmed(_with_inherited_causes(read, measures, constraints.allowed), families.weights, random)


def _at_links(by_pair: Floats, graphs: Parents) -> Floats:
    """The value of each drawn link, and 0 where there is none."""
    return np.asarray(np.vstack([by_pair, np.zeros(len(by_pair))])[graphs, np.arange(len(by_pair))[:, None]])


def _hidden(read: Readings, chances: Floats, levels: Floats) -> Readings:
    probabilities = read.probabilities * (1 - chances)
    probabilities[HIDDEN] += chances * read.probabilities.sum(axis=0)
    links = np.where(levels < _at_links(chances, read.graphs), HIDDEN, read.links).astype(np.int8)
    return Readings(read.graphs, links, probabilities)


def _with_inherited_causes(read: Readings, measures: Bools, allowed: Bools) -> Readings:
    """The causes of a hidden quantity are causes of all that measures it. `measures` marks the links that are such."""
    graphs, links = read.graphs, read.links
    draw, child, slot = np.nonzero(measures)
    other = graphs[draw, child, slot]
    causes = np.where(np.isin(links[draw, other], (CAUSE, BOTH)), graphs[draw, other], NO_PARENT)
    is_new = (causes != NO_PARENT) & allowed[causes, child[:, None]]
    is_new &= ~(causes[..., None] == graphs[draw, child][:, None]).any(axis=-1)
    rows = np.nonzero(is_new)[0]
    draw, child, cause = np.unique([draw[rows], child[rows], causes[is_new]], axis=1)
    family = draw * graphs.shape[1] + child
    slot = np.arange(len(family)) - np.searchsorted(family, family)
    gained = np.full((*graphs.shape[:2], slot.max(initial=0) + 1), NO_PARENT, dtype=np.int16)
    gained[draw, child, slot] = cause
    probabilities = read.probabilities.copy()
    probabilities[CAUSE] += edge_shares(gained)
    graphs, links = (
        np.concatenate([graphs, gained], -1),
        np.concatenate([links, np.full(gained.shape, CAUSE, np.int8)], -1),
    )
    order = np.argsort(-graphs, axis=-1, kind="stable")[..., : max(1, (graphs != NO_PARENT).sum(axis=-1).max())]
    return Readings(np.take_along_axis(graphs, order, -1), np.take_along_axis(links, order, -1), probabilities)


def _confirmed(read: Readings, weights: FamilyWeights, random: np.random.Generator) -> Readings:
    """Conditioning on a confounded parent makes its causes look like the child's. The family scores tell which are."""
    graphs, links, probabilities = read
    beside_hidden = (links == CAUSE) & (graphs != NO_PARENT) & (links == HIDDEN).any(axis=-1, keepdims=True)
    exposed = edge_shares(graphs, beside_hidden) / np.maximum(edge_shares(graphs, links == CAUSE), 1e-9)
    causal, hidden = probabilities[CAUSE] + probabilities[BOTH], probabilities[HIDDEN]
    causes = (causal > WORTH_TRYING) & (hidden < WORTH_TRYING * causal) | (causal > 0.5 * (causal + hidden)) & (
        causal > 0.3
    )
    children = np.flatnonzero(((exposed > WORTH_TRYING) & causes).any(axis=0))
    fails = np.zeros(causal.shape)
    if len(children):
        around = weights.neighbours(children, from_membership(causes.T[children]), causes.T[children])
        with np.errstate(invalid="ignore"):
            gains = around[np.arange(len(children)), children, None] - around
        fails[:, children] = np.where(np.isfinite(gains) & causes.T[children], expit(-gains), 0).T
    # Only a cause of a confounded parent can be such an artefact.
    linked = probabilities.sum(axis=0)
    fails *= ((linked + linked.T) @ hidden).clip(max=1)
    probabilities = probabilities.copy()
    probabilities[NEITHER] += probabilities[CAUSE] * exposed * fails
    probabilities[CAUSE] *= 1 - exposed * fails
    dropped = beside_hidden & (random.random(graphs.shape) < _at_links(fails, graphs))
    return Readings(graphs, np.where(dropped, NEITHER, links).astype(np.int8), probabilities)
