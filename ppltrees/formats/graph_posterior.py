"""The JSON document of a posterior over graphs: its draws, and the encoded rows that its tables are fitted to."""

from __future__ import annotations

import base64
import binascii
import math
import zlib
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeInt, PositiveInt

from ppltrees.base.arguments import distinct_names
from ppltrees.base.arrays import Bools
from ppltrees.base.chains import Diagnostics
from ppltrees.base.errors import InputError
from ppltrees.formats.documents import Document, Record, StoredState
from ppltrees.graphs.draws import CHAINS, DRAWS_PER_CHAIN, Algorithm, GraphDraws
from ppltrees.graphs.parent_sets import NO_PARENT, causal_order, distinct_families, from_adjacency
from ppltrees.graphs.prior import MAX_FAMILY_CELLS, GraphPrior
from ppltrees.graphs.result.posterior import GraphPosterior
from ppltrees.tables.encoded import MAX_STATES, MISSING, EncodedTable
from ppltrees.tables.encoding import MAX_CELLS, MAX_VARIABLES, TableReport
from ppltrees.tables.targets import Conditions


class ColumnRecord(Record):
    name: str
    states: Annotated[list[StoredState], Field(min_length=1, max_length=MAX_STATES)]
    parents: list[str]
    context: bool
    cut_points: list[float]


class ConditionRecord(Record):
    label: str
    targets: list[str]


class ArraysRecord(Record):
    """Little-endian arrays, compressed with zlib and written in base 64."""

    codes: str
    row_conditions: str
    graphs: str
    edge_probabilities: str
    unorientable: str


class GraphPosteriorDocument(Document):
    kind: Literal["graph-posterior"] = "graph-posterior"
    algorithm: Algorithm
    prior: GraphPrior
    seed: NonNegativeInt
    diagnostics: Diagnostics | None
    rows: PositiveInt
    most_parents: Annotated[int, Field(ge=1, le=16)]
    variables: Annotated[list[ColumnRecord], Field(min_length=1, max_length=MAX_VARIABLES)]
    interventions: str
    conditions: list[ConditionRecord]
    notes: list[str]
    arrays: ArraysRecord

    @classmethod
    def of(cls, posterior: GraphPosterior, rows: bool) -> GraphPosteriorDocument:
        table, reading, draws, design = (
            posterior.table,
            posterior.reading,
            posterior.draws,
            posterior.reading.conditions,
        )
        variables = [
            ColumnRecord(
                name=name,
                states=list(table.states[child]),
                parents=[table.names[parent] for parent in np.flatnonzero(posterior.best_graph[:, child])],
                context=name in reading.context,
                cut_points=list(reading.cut_points.get(name, ())),
            )
            for child, name in enumerate(table.names)
        ]
        conditions = zip(design.labels, design.targets, strict=True)
        return cls(
            algorithm=draws.algorithm,
            prior=posterior.prior,
            seed=posterior.seed,
            diagnostics=draws.diagnostics,
            rows=len(table.codes),
            most_parents=draws.graphs.shape[-1],
            variables=variables,
            interventions=design.source,
            conditions=[ConditionRecord(label=label, targets=list(targets)) for label, targets in conditions],
            notes=list(reading.notes),
            arrays=ArraysRecord(
                codes=_packed(table.codes, "i1"),
                row_conditions=_packed(design.of_row, "<i4"),
                graphs=_packed(draws.graphs, "<i2"),
                edge_probabilities=_packed(draws.edge_probabilities, "<f8"),
                unorientable=_packed(posterior.unorientable, "i1"),
            ),
        )

    def restore(self) -> GraphPosterior:
        names, size = distinct_names("variable", [each.name for each in self.variables]), len(self.variables)
        if self.rows * size > MAX_CELLS:
            raise InputError(f"its table passes the limit of {MAX_CELLS:,} cells")
        design = Conditions(
            tuple(each.label for each in self.conditions),
            tuple(tuple(each.targets) for each in self.conditions),
            self._array("row_conditions", "<i4", (self.rows,), 0, len(self.conditions) - 1),
            self.interventions,
        )
        states = tuple(tuple(each.states) for each in self.variables)
        codes = self._array("codes", "i1", (self.rows, size), MISSING, np.array([len(each) - 1 for each in states]))
        table = EncodedTable(names, states, codes, design.intervened(names))
        context = tuple(each.name for each in self.variables if each.context)
        cut_points = {each.name: tuple(each.cut_points) for each in self.variables if each.cut_points}
        graphs = self._array("graphs", "<i2", (CHAINS, DRAWS_PER_CHAIN, size, self.most_parents), NO_PARENT, size - 1)
        probabilities = self._array("edge_probabilities", "<f8", (size, size), 0, 1)
        best = self._best_graph(names)
        for stored in (graphs, from_adjacency(best)):
            if (np.append(table.sizes, 1.0)[distinct_families(stored)[1]].prod(axis=1) > MAX_FAMILY_CELLS).any():
                raise InputError(f"one of its tables passes the limit of {MAX_FAMILY_CELLS:,} cells")
        return GraphPosterior(
            table,
            TableReport(design, context, cut_points, tuple(self.notes)),
            self.prior,
            GraphDraws(self.algorithm, graphs, probabilities, self.diagnostics),
            best,
            self._array("unorientable", "i1", (size, size), 0, 1).astype(bool),
            self.seed,
        )

    def _best_graph(self, names: tuple[str, ...]) -> Bools:
        best = np.array([[name in each.parents for each in self.variables] for name in names])
        if (
            best.sum() != sum(len(each.parents) for each in self.variables)
            or causal_order(from_adjacency(best)) is None
        ):
            raise InputError("the parents of its variables do not form an acyclic graph")
        return best

    def _array(self, name: str, dtype: str, shape: tuple[int, ...], least: Any, most: Any) -> NDArray[Any]:
        try:
            packed, stream = base64.b64decode(getattr(self.arrays, name), validate=True), zlib.decompressobj()
            content = stream.decompress(packed, math.prod(shape) * np.dtype(dtype).itemsize + 1)
            array = np.frombuffer(content, dtype).reshape(shape).copy()
        except (binascii.Error, zlib.error, ValueError) as error:
            raise InputError(f"its array {name!r} is damaged") from error
        if not stream.eof or not ((array >= least) & (array <= most)).all():
            raise InputError(f"its array {name!r} is damaged")
        return array


def _packed(array: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(zlib.compress(array.astype(dtype, copy=False).tobytes(), 3)).decode()
