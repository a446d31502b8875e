"""The JSON document of a posterior over graphs: its draws, and the fitted mechanisms that its answers need."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt, TypeAdapter

from ppltrees.base.arguments import distinct_names
from ppltrees.base.chains import Diagnostics
from ppltrees.base.errors import InputError
from ppltrees.base.progress import report
from ppltrees.formats.datasets import ConditionRecord, DatasetRecord
from ppltrees.formats.documents import Document, DomainRecord, MechanismRecord, NetworkRecord, Record
from ppltrees.formats.packing import packed, packed_array, unpacked, unpacked_array
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, NEITHER, Algorithm, GraphDraws
from ppltrees.graphs.fitting.fitter import Fits, Fitter, Part
from ppltrees.graphs.parent_sets import NO_PARENT
from ppltrees.graphs.prior import GraphPrior
from ppltrees.graphs.result.census import Census, ColumnCount, ConditionCount
from ppltrees.graphs.result.conditions import Changes, Shift
from ppltrees.graphs.result.consensus import BestGraph
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.graphs.scores.base import CUT
from ppltrees.scm.mechanisms.base import MechanismPosterior
from ppltrees.scm.network import Network
from ppltrees.tables.encoding import MAX_VARIABLES, Reading

MAX_FITS_BYTES = 2**30
FITS = TypeAdapter(list[tuple[Part, MechanismRecord]])
# Each array's type, its axes and its range. Those from "links" on are absent if no cause may be hidden.
ARRAYS: dict[str, tuple[str, tuple[str | int, ...], float, float]] = {
    "graphs": ("<i2", (CHAINS, DRAWS_PER_CHAIN, "variables", "parents"), NO_PARENT, MAX_VARIABLES),
    "edge_probabilities": ("<f8", ("variables", "variables"), 0, 1),
    "causes": ("i1", ("variables", "variables"), 0, 1),
    "confounded": ("i1", ("variables", "variables"), 0, 1),
    "unorientable": ("i1", ("variables", "variables"), 0, 1),
    "change_probabilities": ("<f8", ("variables", "conditions"), 0, 1),
    "regimes": ("i1", ("variables", "conditions"), 0, CUT),
    "links": ("i1", (CHAINS, DRAWS_PER_CHAIN, "variables", "parents"), 0, NEITHER),
    "confounder_probabilities": ("<f8", ("variables", "variables"), 0, 1),
    "link_probabilities": ("<f8", ("variables", "variables"), 0, 1),
    "direct_shares": ("<f8", ("variables", "variables", 2), -np.inf, np.inf),
}
OF_HIDDEN_CAUSES = ("links", "confounder_probabilities", "link_probabilities", "direct_shares")


class ColumnRecord(DomainRecord):
    missing: NonNegativeInt
    varies: bool


class CountedConditionRecord(ConditionRecord):
    rows: NonNegativeInt
    spread: tuple[str, ...]


class ReadingRecord(Record):
    source: str
    header: tuple[str, ...]
    design: tuple[str, ...]
    context: tuple[str, ...]
    randomized: tuple[str, ...]
    bins: list[DomainRecord]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, reading: Reading) -> ReadingRecord:
        return cls.model_validate(
            vars(reading) | {"bins": [DomainRecord.fields_of(*each) for each in reading.bins.items()]}
        )

    def restore(self) -> Reading:
        bins = {each.name: each.domain for each in self.bins}
        return Reading(self.source, self.header, self.design, self.context, self.randomized, bins, self.notes)


class GraphPosteriorDocument(Document):
    """`fits` is packed JSON: each `Part` with its mechanism's posterior."""

    kind: Literal["graph-posterior"] = "graph-posterior"
    algorithm: Algorithm
    prior: GraphPrior
    seed: NonNegativeInt
    diagnostics: Diagnostics | None
    problems: tuple[str, ...]
    variables: Annotated[list[ColumnRecord], Field(min_length=1, max_length=MAX_VARIABLES)]
    conditions: Annotated[list[CountedConditionRecord], Field(min_length=1)]
    reading: ReadingRecord
    ranges: Mapping[str, tuple[float, float]] = {}
    unexplained: tuple[Shift, ...]
    network: NetworkRecord
    most_parents: Annotated[PositiveInt, Field(le=MAX_VARIABLES)]
    arrays: dict[str, str]
    fits: str
    table: DatasetRecord | None = None

    @classmethod
    def of(cls, posterior: GraphPosterior, rows: bool) -> GraphPosteriorDocument:
        census, draws, changes, fitter = posterior.census, posterior.draws, posterior.changes, posterior.fits.fitter
        if rows and fitter is None:
            raise InputError("this posterior was loaded from a file without its rows, so they cannot be saved")
        arrays = vars(draws) | vars(posterior.best) | {"unorientable": posterior.unorientable}
        arrays |= {"change_probabilities": changes.probabilities, "regimes": changes.regimes}
        parts, fits = sorted(set(posterior.models.parts())), list[tuple[Part, MechanismRecord]]()
        for part in parts:
            report("Fitting the mechanisms", len(fits), len(parts))
            fits.append((part, MechanismRecord.of(posterior.fits[part])))
        return cls(
            algorithm=draws.algorithm,
            prior=posterior.prior,
            seed=posterior.seed,
            diagnostics=draws.diagnostics,
            problems=posterior.table_problems,
            variables=[
                ColumnRecord(**DomainRecord.fields_of(name, domain), missing=missing, varies=varies)
                for name, domain, missing, varies in census.columns
            ],
            conditions=[
                CountedConditionRecord(**ConditionRecord.fields_of(label, done), rows=count, spread=spread)
                for label, done, count, spread in census.conditions
            ],
            reading=ReadingRecord.of(census.reading),
            ranges=census.ranges,
            unexplained=changes.unexplained,
            network=NetworkRecord.of(posterior.network),
            most_parents=draws.graphs.shape[-1],
            arrays={
                name: packed_array(arrays[name], form[0]) for name, form in ARRAYS.items() if arrays[name] is not None
            },
            fits=packed(FITS.dump_json(fits)),
            table=DatasetRecord.of(fitter.data) if rows and fitter else None,
        )

    def restore(self) -> GraphPosterior:
        distinct_names("variable", [each.name for each in self.variables])
        census = Census(
            tuple(ColumnCount(each.name, each.domain, each.missing, each.varies) for each in self.variables),
            tuple(ConditionCount(each.label, each.intervention, each.rows, each.spread) for each in self.conditions),
            self.reading.restore(),
            self.ranges,
        )
        draws = GraphDraws(self.algorithm, self._array("graphs"), self._array("edge_probabilities"), self.diagnostics)
        if "links" in self.arrays:
            draws = replace(draws, **{name: self._array(name) for name in OF_HIDDEN_CAUSES})  # type: ignore[arg-type]
        changes = Changes(self._array("change_probabilities"), self._array("regimes"), self.unexplained)
        fitter = self.table and Fitter(self.table.restore(), changes.regimes, draws.flat, self.prior, self.seed)
        stored = FITS.validate_json(unpacked(self.fits, "fits", MAX_FITS_BYTES))
        fitted = {part: record.restore(MechanismPosterior) for part, record in stored}
        best, network = (
            BestGraph(self._array("causes") > 0, self._array("confounded") > 0),
            partial(Network.of, self.network.restore()),
        )
        unorientable, fits = self._array("unorientable") > 0, Fits(fitter or None, fitted)
        posterior = GraphPosterior(
            census, self.prior, draws, best, unorientable, changes, self.problems, fits, network, self.seed
        )
        if draws.graphs.max() >= len(self.variables) or not fitted.keys() >= set(posterior.models.parts()):
            raise InputError("its graphs do not match its variables and mechanisms")
        return posterior

    def _array(self, name: str) -> NDArray[Any]:
        dtype, axes, least, most = ARRAYS[name]
        sizes = {"variables": len(self.variables), "conditions": len(self.conditions), "parents": self.most_parents}
        shape = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in axes)
        return unpacked_array(self.arrays.get(name, ""), name, dtype, shape, least, most)
