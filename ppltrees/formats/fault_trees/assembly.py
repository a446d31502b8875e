"""From a fault tree's gates and basic events, as either format declares them, to a causal tree."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from ppltrees.base.errors import InputError, LimitError, listed, unknown_name
from ppltrees.scm.builders import binary, parent_settings
from ppltrees.scm.trees.tree import CausalTree
from ppltrees.scm.variable import Variable

# A table doubles with each operand, so a wider gate is built from several. Outlines show them as one again.
WIDEST_TABLE = 8
MAX_VARIABLES = 2**17


class Gate(NamedTuple):
    """On when the number of operands that are on is one of `counts`. Every static gate is of this form."""

    operands: Sequence[str]
    counts: frozenset[int]

    @classmethod
    def named(cls, kind: str, operands: Sequence[str]) -> "Gate | None":
        """None for a kind that is not plain logic."""
        every = range(len(operands) + 1)
        kinds = {
            "and": every[-1:],
            "or": every[1:],
            "nand": every[:-1],
            "nor": every[:1],
            "not": every[:1],
            "xor": every[1::2],
        }
        return cls(operands, frozenset(kinds[kind])) if kind in kinds else None

    @classmethod
    def between(cls, name: str, operands: Sequence[str], least: int, most: int | None = None) -> "Gate":
        if not 0 <= least <= len(operands):
            raise InputError(f"{name!r} needs {least} of its operands, but has {len(operands)}")
        return cls(operands, frozenset(range(least, 1 + (len(operands) if most is None else most))))


class FaultTree:
    """A basic event's probability is None where the file does not fix one, as with a failure rate."""

    def __init__(self, names: Iterable[str]) -> None:
        """`names` are all that the file declares, which the gates made here have to avoid."""
        self.gates: dict[str, Gate] = {}
        self.events: dict[str, float | None] = {}
        taken = set(names)
        self._spare_names = (name for number in count(1) if (name := f"h{number}") not in taken)

    def add_gate(self, name: str | None, gate: Gate) -> str:
        name = next(self._spare_names) if name is None else self._new(name)
        self.gates[name] = gate
        if len(self.gates) > MAX_VARIABLES:
            raise LimitError(f"its gates pass the limit of {MAX_VARIABLES:,}")
        return name

    def add_event(self, name: str, probability: float | None) -> None:
        if probability is not None and not 0 <= probability <= 1:
            raise InputError(f"the probability of {name!r} is {probability:g}, not from 0 to 1")
        self.events[self._new(name)] = probability

    def tops(self) -> list[str]:
        read = {operand for gate in self.gates.values() for operand in gate.operands}
        return [name for name in self.gates if name not in read]

    def causal_tree(self, top: str) -> CausalTree:
        """Gates that do not lead to `top` are left out."""
        if top not in self.gates:
            raise unknown_name("gate", top, self.gates, "as the top event")
        needed, seen = [top], {top}
        for name in needed:
            self.gates[name] = gate = self._narrowed(self.gates[name])
            for operand in gate.operands:
                if operand not in self.gates and operand not in self.events:
                    raise unknown_name("event", operand, [*self.gates, *self.events], f"under {name!r}")
                if operand == top:
                    raise InputError(f"the top event {top!r} is among its own causes, under {name!r}")
                if operand in self.gates and operand not in seen:
                    seen.add(operand)
                    needed.append(operand)
        inputs = [
            Variable(name, (0, 1), (), None) if probability is None else binary(name, (), probability)
            for name, probability in self.events.items()
        ]
        return CausalTree([*inputs, *(_variable(name, self.gates[name]) for name in reversed(needed))], top)

    def _new(self, name: str) -> str:
        if name in self.gates or name in self.events:
            raise InputError(f"{listed([name])} is defined twice")
        return name

    def _narrowed(self, gate: Gate) -> Gate:
        """The same gate over few enough operands, some of which are new gates."""
        operands = gate.operands
        if len(operands) <= WIDEST_TABLE:
            return gate
        for kind, inner in (("and", "and"), ("or", "or"), ("xor", "xor"), ("nand", "and"), ("nor", "or")):
            if gate == Gate.named(kind, operands):
                parts = [operands[start : start + WIDEST_TABLE] for start in range(0, len(operands), WIDEST_TABLE)]
                names = [self._joined(inner, part) for part in parts]
                return self._narrowed(Gate.named(kind, names) or gate)
        # The counts at which the gate switches tell, by their parity, whether it is on.
        switches = [k for k in range(1, len(operands) + 1) if (k in gate.counts) != (k - 1 in gate.counts)]
        reached = self._counter(operands, max(switches, default=0))
        on = range(0 not in gate.counts, len(switches) + 1, 2)
        return Gate([reached[k - 1] for k in switches], frozenset(on))

    def _joined(self, kind: str, operands: Sequence[str]) -> str:
        gate = Gate.named(kind, operands)
        return operands[0] if len(operands) == 1 or gate is None else self.add_gate(None, gate)

    def _counter(self, operands: Sequence[str], most: int) -> list[str]:
        """Gates that are on when at least 1, 2, ... `most` operands are: the sequential counter of Sinz (2005)."""
        reached: list[str] = []
        for operand in operands:
            raised = [operand, *(self._joined("and", [each, operand]) for each in reached[: most - 1])]
            reached = [self._joined("or", [*reached[k : k + 1], each]) for k, each in enumerate(raised)]
        return reached


def _variable(name: str, gate: Gate) -> Variable:
    parents = list(dict.fromkeys(gate.operands))
    on = parent_settings(len(parents)) @ np.array([gate.operands.count(each) for each in parents], dtype=np.int64)
    return binary(name, parents, np.isin(on, list(gate.counts)), latent=True)
