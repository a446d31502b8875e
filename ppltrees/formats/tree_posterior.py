"""The JSON document of a posterior over trees: its draws, its best tree, its findings and, if asked for, its trials."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ppltrees.base.arrays import Stored
from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, NetworkRecord, Record
from ppltrees.formats.packing import packed_array, unpacked_array
from ppltrees.scm.mechanisms.gates import LogScale
from ppltrees.scm.trees.leaves import Leaf
from ppltrees.scm.trees.propagation import FlatTree, flat_tree
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.studies.journal import Count
from ppltrees.studies.space import Space
from ppltrees.trees.noisy.model.draws import TreeDraws
from ppltrees.trees.noisy.model.fitting import model_of_verdicts
from ppltrees.trees.noisy.model.noise import Noise, Sides
from ppltrees.trees.noisy.model.outcome import OutcomeModel
from ppltrees.trees.noisy.model.remainder import Remainder
from ppltrees.trees.noisy.model.trials import Trials
from ppltrees.trees.noisy.result.examine import check_chains, examine
from ppltrees.trees.noisy.result.findings import Findings
from ppltrees.trees.noisy.result.posterior import TreePosterior

Number = Annotated[float, Field(allow_inf_nan=False)]


class LeafRecord(Record):
    """Its input's number, which is one past the last for the time, and runs of (value, levels that have it)."""

    input: NonNegativeInt
    runs: list[tuple[Annotated[float, Field(ge=0, le=1)], Annotated[int, Field(ge=1, le=1000)]]]

    @classmethod
    def of(cls, leaf: Leaf) -> LeafRecord:
        return cls(input=leaf.input, runs=[(value, len(list(same))) for value, same in groupby(leaf.values)])

    def restore(self, space: Space) -> Leaf:
        values = tuple(value for value, count in self.runs for _ in range(count))
        if (
            not values
            or self.input > len(space)
            or (self.input < len(space) and len(values) != space.sizes[self.input])
        ):
            raise InputError("a leaf does not fit its input")
        return Leaf(self.input, values)


class DrawRecord(Record):
    """Gates in causal order. Nodes are numbered leaves first, and a table has its last parent fastest.

    `reads` has the number of each leaf among the document's. In version 1 the leaves were the inputs.
    """

    reads: list[NonNegativeInt] | None = None
    parents: list[list[NonNegativeInt]]
    tables: list[list[Number]]

    @classmethod
    def of(cls, tree: FlatTree, reads: Any) -> DrawRecord:
        return cls(
            reads=reads.tolist(),
            parents=[each.tolist() for each in np.split(tree.parents, tree.parent_start[1:-1])],
            tables=[each.tolist() for each in np.split(tree.tables, tree.table_start[1:-1])],
        )

    def restore(self, leaves: list[Leaf]) -> tuple[FlatTree, list[Leaf]]:
        reads = range(len(leaves)) if self.reads is None else self.reads
        sized = [len(table) for table in self.tables] == [2 ** len(parents) for parents in self.parents]
        ordered = all(parent < len(reads) + gate for gate, parents in enumerate(self.parents) for parent in parents)
        if not (self.parents and sized and ordered and max(reads, default=-1) < len(leaves)):
            raise InputError("a draw's gates are out of order, or its tables have the wrong size")
        return flat_tree(len(reads), self.parents, [np.array(table) for table in self.tables]), [
            leaves[at] for at in reads
        ]


class RemainderRecord(Record):
    """`weights` is packed: single precision, a row for each slope."""

    terms: list[list[NonNegativeInt]]
    slopes: Stored
    weights: str
    picks: list[Annotated[int, Field(ge=-1)]]

    @classmethod
    def of(cls, remainder: Remainder) -> RemainderRecord:
        return cls(
            terms=remainder.terms.tolist(),
            slopes=remainder.slopes,
            weights=packed_array(remainder.weights, "<f4"),
            picks=remainder.picks.tolist(),
        )

    def restore(self, model: OutcomeModel) -> Remainder:
        terms = np.array(self.terms)
        fits = terms.ndim == 2 and terms.size and terms.max() < len(model.basis) and len(self.picks) == len(model)
        if not fits or self.slopes.ndim != 1 or max(self.picks) >= len(self.slopes):
            raise InputError("its remainder does not fit its inputs and draws")
        weights = unpacked_array(self.weights, "weights", "<f4", (len(self.slopes), len(terms)))
        return Remainder(terms, self.slopes, weights.astype(np.float64), np.array(self.picks))


class NoiseRecord(Record):
    knee: PositiveFloat | None
    size: PositiveFloat
    freedom: PositiveFloat
    sides: tuple[Number, PositiveFloat, PositiveFloat]
    doubt: NonNegativeFloat

    @classmethod
    def of(cls, noise: Noise) -> NoiseRecord:
        return cls(knee=noise.scale.knee, size=noise.size, freedom=noise.freedom, sides=noise.sides, doubt=noise.doubt)

    def restore(self) -> Noise:
        return Noise(LogScale(self.knee), self.size, self.freedom, Sides(*self.sides), self.doubt)


class RowsRecord(Record):
    """Settings as a journal stores them. `totals` are failures, or numbers."""

    settings: list[str]
    totals: list[Number]
    counts: list[Count]
    times: list[PositiveInt] | None = None

    @classmethod
    def of(cls, trials: Trials) -> RowsRecord:
        times, settings = None if trials.times is None else trials.times.tolist(), trials.space.store(trials.settings)
        return cls.model_validate(
            {"settings": settings, "totals": trials.totals.tolist(), "counts": trials.counts.tolist(), "times": times}
        )

    def restore(self, model: OutcomeModel, skipped: int) -> Trials:
        totals, counts, is_numeric = np.array(self.totals), np.array(self.counts), model.noise is not None
        sizes = {len(each) for each in (self.settings, totals, counts, self.times or counts)}
        if len(sizes) > 1 or not self.settings or not all(map(model.space.holds, self.settings)):
            raise InputError("its settings do not match its inputs, outcomes and trials")
        if not counts.all() or not (is_numeric or ((totals >= 0) & (totals <= counts)).all()):
            raise InputError("it has a row with no trials, or with more failures than trials")
        codes, times = model.space.stored_codes(self.settings), None if self.times is None else np.array(self.times)
        return Trials(model.space, model.name, codes, totals, counts, is_numeric, times, skipped)


class TreePosteriorDocument(Document):
    """Version 1 always had its rows, and no findings, which are then worked out again.

    `effects` is packed: double precision, a row for each draw and a column for each input.
    """

    kind: Literal["tree-posterior"] = "tree-posterior"
    tree: NetworkRecord
    over_time: NetworkRecord | None = None
    outcome: str
    sampler: str
    chains: PositiveInt
    history: list[tuple[int, float]]
    notes: list[str]
    skipped: NonNegativeInt
    findings: Findings | None = None
    noise: NoiseRecord | None = None
    leaves: list[LeafRecord] | None = None
    draws: list[DrawRecord]
    remainder: RemainderRecord | None = None
    effects: str | None = None
    rows: RowsRecord | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, content: Any) -> Any:
        if not isinstance(content, dict) or content.get("version") != 1:
            return content
        moved = {"settings": "settings", "failures": "totals", "trials": "counts"}
        rows = {new: content.get(old) for old, new in moved.items()}
        return {**{key: value for key, value in content.items() if key not in moved}, "rows": rows}

    @classmethod
    def of(cls, posterior: TreePosterior, rows: bool) -> TreePosteriorDocument:
        model, noise = posterior.outcome, posterior.outcome.noise
        if rows and posterior.trials is None:
            raise InputError("this posterior was saved without its rows, so it has none to save")
        return cls(
            tree=NetworkRecord.of(posterior.typical_tree),
            over_time=NetworkRecord.of(posterior.over_time) if posterior.over_time else None,
            outcome=model.name,
            sampler=posterior.sampler,
            chains=posterior.chains,
            history=list(posterior.history),
            notes=list(posterior.notes),
            skipped=posterior.skipped,
            findings=posterior.findings,
            noise=None if noise is None else NoiseRecord.of(noise),
            leaves=list(map(LeafRecord.of, model.trees.leaves)),
            draws=list(map(DrawRecord.of, model.trees.trees, model.trees.reads)),
            remainder=RemainderRecord.of(model.remainder) if model.remainder else None,
            effects=packed_array(posterior.effects_by_draw, "<f8"),
            rows=RowsRecord.of(posterior.trials) if rows and posterior.trials else None,
        )

    def restore(self) -> TreePosterior:
        tree, over_time = _tree(self.tree), _tree(self.over_time) if self.over_time else None
        if len(self.draws) < 4 * self.chains or len(self.draws) % self.chains:
            raise InputError(f"its {len(self.draws)} draws do not make {self.chains} equal chains")
        space = Space.of(tree.domains)
        leaves = (
            [Leaf.rank(input) for input in range(len(space))]
            if self.leaves is None
            else [each.restore(space) for each in self.leaves]
        )
        noise = self.noise.restore() if self.noise else None
        model = OutcomeModel(
            space, self.outcome, TreeDraws.of(len(space), [each.restore(leaves) for each in self.draws]), None, noise
        )
        model = replace(model, remainder=self.remainder.restore(model) if self.remainder else None)
        trials = self.rows.restore(model, self.skipped) if self.rows else None
        found = self._checked(self.findings, space) if self.findings else self._examined(model, trials, tree)
        effects = unpacked_array(self.effects, "effects", "<f8", (len(model), len(space))) if self.effects else None
        history, notes = tuple(self.history), tuple(self.notes)
        return TreePosterior(model, tree, found, self.chains, self.sampler, trials, over_time, history, notes, effects)

    def _checked(self, found: Findings, space: Space) -> Findings:
        settings = [*found.contenders, *([found.witness.codes] if found.witness else [])]
        fits = len(found.seen) == len(found.cleared) == len(found.needed) == len(space) and found.trials > 0
        fits = fits and all(
            levels and 0 <= min(levels) <= max(levels) < size
            for levels, size in zip(found.seen, space.sizes, strict=True)
        )
        fits = fits and all(
            len(codes) == len(space) and min(codes) >= 0 and (space.sizes > codes).all() for codes in settings
        )
        if not fits or any(not 0 <= input < len(space) for group in found.inseparable for input in group):
            raise InputError("its findings do not fit its inputs")
        return found

    def _examined(self, model: OutcomeModel, trials: Trials | None, tree: CausalTree) -> Findings:
        if trials is None or model.noise is not None:
            raise InputError("it has neither findings nor the trials to work them out from")
        random, best = np.random.default_rng(0), (tree.flat, tree.wiring.leaves)
        adequacy, diagnostics = (
            model_of_verdicts(trials, model.trees, random)[1],
            check_chains(model.trees, self.chains, trials),
        )
        found = examine(model, trials, best, tree, adequacy, diagnostics, self.chains, None, random)
        return replace(found, uncertainty=self.history[-1][1]) if self.history else found


def _tree(record: NetworkRecord) -> CausalTree:
    if not isinstance(tree := record.restore(), CausalTree):
        raise InputError("its tree has no target")
    return tree
