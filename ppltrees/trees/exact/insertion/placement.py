"""Placing one input: ask where the candidates disagree, until one is left and its table is known."""

from collections.abc import Sequence

import numpy as np

from ppltrees.base.arrays import Bits, Floats, Ints
from ppltrees.scm.trees.draft import Draft
from ppltrees.scm.trees.normal_form import normalize_gate, split
from ppltrees.scm.trees.probes import no_wishes, steer
from ppltrees.scm.trees.propagation import target_probability
from ppltrees.trees.exact.insertion.candidates import (
    NO_NODE,
    Evidence,
    Verdicts,
    above_each_node,
    fitted_changes,
    forecasts,
    joining,
    stacked,
    weigh,
)
from ppltrees.trees.exact.insertion.partial import Partial, columns, noisy_answers, passes, precision_goal, surprise
from ppltrees.trees.exact.insertion.refit import beyond_range
from ppltrees.trees.exact.oracle import Answers

# So many leading candidates are compared on a pool of so many rows. More of either costs time and saves no experiment.
SHORTLIST, PROBES = 12, 20
# Two places may differ at only one setting of a few nearby inputs, which one pool can miss.
POOLS_OF_PROBES = 3
# A wider gate can always mimic the leader, so it is worth an experiment only if it has this share of its weight.
LEAST_WEIGHT_OF_WIDER_RIVAL = 1e-5
# In a wide deterministic gate each experiment refutes only one rival. The later checks deal with the rest.
PATIENCE = 3
# However coarse the answers, a table is not split if that moves an entry by more than this.
LOOSEST_SPLIT = 0.01
# A long search leaves thousands of answers that say the same. Those not read at first are checked at the end.
MOST_ROWS_READ = 64


class Placement:
    """The search for the place of the input `new`. With `fixed`, that candidate is the only one."""

    def __init__(
        self,
        partial: Partial,
        new: int,
        oracle: Answers,
        degree: int,
        random: np.random.Generator,
        fixed: Ints | None = None,
    ) -> None:
        self.partial, self.new, self.oracle, self.random = partial, new, oracle, random
        self.free = fixed is None
        self.widest = degree - 1 if self.free else 0
        self.candidates = above_each_node(partial) if fixed is None else fixed
        self.offered: set[tuple[int, int]] = set()
        self.flipped = partial.base.copy()
        self.flipped[new] ^= 1
        self.known = self.numbers = oracle.matching(self.flipped, 1 - partial.placed)
        if len(self.known) > MOST_ROWS_READ:
            changes = oracle.answers[self.known] - target_probability(partial.layout.flat, oracle.settings(self.known))
            self.numbers = np.union1d(
                self.known[np.argsort(np.abs(changes))[-MOST_ROWS_READ // 2 :]], self.known[-MOST_ROWS_READ // 2 :]
            )
        self.evidence = gather(partial, oracle, self.numbers)
        self.nearest = (np.inf, int(self.candidates[0, 0]))

    def run(self) -> Partial | None:
        """The next step, or None if no candidate fits the answers."""
        incumbent, wins = b"", 0
        for _ in range(24 + 2 ** (max(self.widest, self.candidates.shape[1]) + 2)):
            verdicts = self._survivors()
            if verdicts is None:
                return None
            goals = np.maximum(precision_goal(self.oracle), 2 * verdicts.noise)
            known = np.flatnonzero(verdicts.doubt <= goals)
            leader = int(known[0]) if len(known) else 0
            wins = wins + 1 if incumbent in {self.candidates[each].tobytes() for each in known[:SHORTLIST]} else 0
            incumbent = incumbent if wins else self.candidates[leader].tobytes() * bool(len(known))
            probe = None if wins >= PATIENCE else self._most_telling(verdicts, float(goals[0]))
            if probe is not None:
                self._read([self.oracle.number(probe)])
            elif wins >= PATIENCE or not self._offer_rivals():
                placed = self._insert(leader if wins >= PATIENCE else 0)
                unread = np.setdiff1d(self.known, self.numbers) if len(self.known) > MOST_ROWS_READ else self.known[:0]
                if not len(unread) or not len(objections := placed.contradicted_by(self.oracle, unread)):
                    return placed
                self._read(objections[: MOST_ROWS_READ // 8])
            else:
                wins -= 1
        return None if self._survivors() is None else self._insert(0)

    @property
    def strongest(self) -> Bits:
        """The setting at which the new input has shown its largest effect."""
        return self.oracle.settings([self.numbers[np.abs(self.evidence.changes[0]).argmax()]])[0]  # type: ignore[no-any-return]

    def around_near_misses(self) -> Bits:
        """Settings at the base that vary all around the places that fit least badly, where an old mistake would be."""
        candidates, flat = above_each_node(self.partial), self.partial.layout.flat
        tops = candidates[np.argsort(weigh(candidates, self.evidence).misfit, kind="stable")[:SHORTLIST], 0]
        above = self.partial.children[tops]
        exposed = np.tile(np.concatenate([above, self.partial.children[above]]), PROBES // 2)
        return self.partial.at_base(steer(flat, exposed, no_wishes(flat, len(exposed)), 0.8, 0.5, self.random))

    def _read(self, numbers: Sequence[int] | Ints) -> None:
        self.numbers = np.append(self.numbers, numbers)
        self.evidence = gather(self.partial, self.oracle, self.numbers)

    def _survivors(self) -> Verdicts | None:
        """Drop the refuted candidates and sort the rest, best first. Wider gates are tried when none is left."""
        for width in range(2, max(self.widest, 1) + 2):
            verdicts = weigh(self.candidates, self.evidence)
            alive = np.flatnonzero(verdicts.misfit <= self.evidence.surprise)
            if len(alive):
                alive = alive[np.argsort(-verdicts.log_weight[alive], kind="stable")]
                self.candidates = self.candidates[alive]
                return Verdicts(*(column[alive] for column in verdicts))
            if len(self.candidates):
                best = int(verdicts.misfit.argmin())
                self.nearest = min(self.nearest, (verdicts.misfit[best], int(self.candidates[best, 0])))
            self.candidates = self.candidates[:0]
            if width <= self.widest:
                self._offer(self.partial.draft.order(), width)
        return None

    def _offer(self, tops: list[int], width: int) -> bool:
        fresh = [top for top in tops if (top, width) not in self.offered]
        self.offered.update((top, width) for top in fresh)
        added = joining(self.partial, fresh, width)
        if len(added):
            self.candidates = stacked(self.candidates, added)
        return bool(len(added))

    def _offer_rivals(self) -> bool:
        """Add the wider gates around the leader, which answers that vary too little could not tell from it."""
        flat, _, nodes = self.partial.layout
        top, *frontier = (int(place) for place in self.candidates[0] if place != NO_NODE)
        if not frontier or len(frontier) >= self.widest:
            return False
        tops = [
            nodes[each] for each in dict.fromkeys([self.partial.children[top], top, *frontier]) if each >= flat.inputs
        ]
        widest = min(self.widest, len(frontier) + max(len(self.partial.draft.parents[each]) for each in tops) - 1)
        return sum(self._offer(tops, wider) for wider in range(len(frontier) + 1, widest + 1)) > 0

    def _most_telling(self, verdicts: Verdicts, goal: float) -> Bits | None:
        """The experiment that best separates or measures the leading candidates, or None if none is needed."""
        weights = np.exp(verdicts.log_weight - verdicts.log_weight[0])
        widths = (self.candidates != NO_NODE).sum(axis=1)
        rivals = np.flatnonzero((widths <= widths[0]) | (weights >= LEAST_WEIGHT_OF_WIDER_RIVAL))[:SHORTLIST]
        if len(rivals) == 1 and verdicts.doubt[0] <= goal:
            return None
        leaders, weights, flat = self.candidates[rivals], weights[rivals] + 1e-3, self.partial.layout.flat
        for _ in range(POOLS_OF_PROBES):
            rows = np.where(self.partial.placed, self._probes(leaders), self.flipped)
            means, doubts = forecasts(leaders, self.evidence, *passes(flat, flat.tables[None], columns(rows)))
            unrest = np.hypot((means - means[0]) / self.evidence.surprise, doubts) / goal
            for row in np.argsort(-(weights @ np.log1p(unrest**2)), kind="stable"):
                is_new = unrest[:, row].max() > 1 and self.oracle.known_number(rows[row]) not in self.numbers
                if is_new and not np.isnan(self.oracle.try_asking(rows[row])):
                    return rows[row]  # type: ignore[no-any-return]
        return None

    def _probes(self, leaders: Ints) -> Bits:
        """Rows that expose a leader's top with its frontier at each setting, then rows that vary all around it."""
        flat, width = self.partial.layout.flat, leaders.shape[1] - 1
        # While many candidates are left, almost any row refutes most of them.
        varied = 0 if len(leaders) == 1 else PROBES // 4 if len(self.candidates) > SHORTLIST else PROBES
        turn = np.arange(max(varied, 2 << width))
        steered = leaders[(turn >> width) % len(leaders)]
        wishes = no_wishes(flat, len(turn) + varied)
        # NO_NODE stands for the root here, which takes no wish because every path ends in it.
        wishes[turn[:, None], steered[:, 1:]] = (turn[:, None] >> np.arange(width)) & 1
        around = self.partial.children[leaders[np.arange(varied) % len(leaders), 0]]
        around[::3], around[1::4] = self.partial.children[around[::3]], -1
        return steer(flat, np.concatenate([steered[:, 0], around]), wishes, 0.8, 0.5, self.random)

    def _insert(self, index: int) -> Partial:
        draft = insert(self.partial, self.new, self.candidates[index], self.evidence, simplify=self.free)
        placed = self.partial.placed.copy()
        placed[self.new] = 1
        return self.partial.then(self.numbers, draft=draft, placed=placed)


def gather(partial: Partial, oracle: Answers, numbers: Ints) -> Evidence:
    flat, copies, _ = partial.layout
    values, effects = passes(flat, copies, columns(oracle.settings(numbers)))
    changes = noisy_answers(oracle, numbers)[: len(copies)] - values[:, -1]
    return Evidence(
        values, effects, changes, partial.peaks, oracle.precision.error, oracle.precision.scale, surprise(oracle)
    )


def insert(partial: Partial, new: int, candidate: Ints, evidence: Evidence, simplify: bool) -> Draft:
    """A copy of the draft with `new` in the candidate's place, back in normal form."""
    draft, nodes = partial.draft.copy(), partial.layout.nodes
    top, *frontier = (nodes[place] for place in candidate if place != NO_NODE)
    before = draft.composed(top, frontier)
    after: Floats = before + fitted_changes(candidate[None], evidence).reshape(before.shape)
    table = np.stack([after, before] if partial.base[new] else [before, after], axis=-1)
    if top == draft.root:
        draft.parents[top], draft.tables[top] = (new,), table
        return draft
    node = gate = draft.add([*frontier, new], table)
    child = partial.children[candidate[0]]
    draft.rewire(nodes[child], top, gate)
    while node != draft.root and beyond_range(draft.tables[node][0]).any():
        normalize_gate(draft, node, nodes[child])
        node, child = nodes[child], partial.children[child]
    if simplify and len(frontier) > 1:
        table = draft.tables[gate]
        error = np.abs(table - table[0]).max() + evidence.error / evidence.scale
        split(draft, gate, min(evidence.surprise * error, LOOSEST_SPLIT))
    return draft
