"""A table as bits, 64 rows to a word: all that the relational network keeps of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppltrees.base.arrays import Bools, Ints
from ppltrees.base.compiling import compiled

Words = NDArray[np.uint64]


class PackedTable(NamedTuple):
    """`bits` has a row for each 64 table rows, and a column for each state of 3 x `size` indicator variables.

    These are the variables; then whether each was left alone or set; then each variable in the rows that set it.
    Indicator k owns the columns from `starts[k]` up to `starts[k + 1]`. A missing cell has no state.
    """

    bits: Words
    starts: Ints

    @property
    def size(self) -> int:
        return len(self.starts) // 3

    @property
    def state_counts(self) -> Ints:
        return np.diff(self.starts[: self.size + 1])

    def without(self, changed: Bools, condition_bits: Words) -> "PackedTable":
        """The table in which no variable counts as left alone in the conditions that `changed` it."""
        bits = self.bits.copy()
        for condition, variable in np.argwhere(changed):
            bits[:, self.starts[self.size + variable]] &= ~condition_bits[condition]
        return PackedTable(bits, self.starts)


def pack(codes: Ints, intervened: Bools) -> PackedTable:
    """`codes` is (rows, variables), below 127 and with -1 for missing. States that never occur leave no trace."""
    return PackedTable(*_pack(np.ascontiguousarray(codes, dtype=np.int8), np.ascontiguousarray(intervened)))


def pack_rows(of_row: Ints, chosen: Ints, conditions: int) -> Words:
    """(chosen conditions, words): the rows of each."""
    place = np.full(conditions, len(chosen))
    place[chosen] = np.arange(len(chosen))
    bits, rows = np.zeros((len(chosen) + 1, (len(of_row) + 63) // 64), dtype=np.uint64), np.arange(len(of_row))
    np.add.at(bits, (place[of_row], rows // 64), np.uint64(1) << (rows % 64).astype(np.uint64))
    return bits[:-1]


@compiled
def _pack(codes: Ints, intervened: Bools) -> tuple[Words, Ints]:
    rows, size = codes.shape
    most = 0
    for row in range(rows):
        for variable in range(size):
            most = max(most, codes[row, variable])
    columns = np.zeros((size, most + 2), dtype=np.int64)
    for row in range(rows):
        for variable in range(size):
            columns[variable, codes[row, variable] + 1] = 1
    starts = np.zeros(3 * size + 1, dtype=np.int64)
    total = 0
    for variable in range(size):
        for slot in range(1, most + 2):
            if columns[variable, slot]:
                columns[variable, slot] = total
                total += 1
        starts[variable + 1] = total
    for variable in range(1, size + 1):
        starts[size + variable] = total + 2 * variable
        starts[2 * size + variable] = total + 2 * size + starts[variable]
    bits = np.zeros(((rows + 63) // 64, starts[-1]), dtype=np.uint64)
    for row in range(rows):
        word, bit = row // 64, np.uint64(1) << np.uint64(row % 64)
        for variable in range(size):
            code, forced = codes[row, variable], intervened[row, variable]
            bits[word, starts[size + variable] + forced] |= bit
            if code >= 0:
                bits[word, columns[variable, code + 1]] |= bit
                if forced:
                    bits[word, starts[2 * size] + columns[variable, code + 1]] |= bit
    return bits, starts
