"""A causal Bayesian network."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ppltrees.base.arguments import distinct_names, fraction, whole_number
from ppltrees.base.description import Described, Description
from ppltrees.base.errors import InputError, LimitError, listed
from ppltrees.base.result import Result, warn_of
from ppltrees.base.seeds import Seed, generator
from ppltrees.scm.domain import MISSING, Codes
from ppltrees.scm.draws import Draw
from ppltrees.scm.interventions import Do, Intervention, assignments, resolved
from ppltrees.scm.queries.orientation import direction_problems, edges_that_matter
from ppltrees.scm.queries.questions import Questions
from ppltrees.scm.structure import Structure
from ppltrees.scm.variable import Variable

if TYPE_CHECKING:
    import networkx as nx
    import torch

    from ppltrees.scm.pyro_import.imported import ImportedModel

MAX_SAMPLED_CELLS = 10**9
# Enough to know a mean and a deviation to 2%.
ROWS_FOR_A_SCALE = 2500


class Network(Structure, Questions, Described):
    """An immutable causal model: a Pyro program that also answers queries.

    A learned one carries its result's `problems`, and the edges that it had to point one way but that are `unoriented`.
    """

    kind = "network"
    problems: tuple[str, ...] = ()
    unoriented: frozenset[tuple[str, str]] = frozenset()
    # The Pyro model that it was imported from, if that has priors on its parameters.
    priors: ImportedModel | None = None

    @property
    def trusted(self) -> bool:
        """Whether it carries no problem."""
        return not self.problems

    def doubted(self, problems: Iterable[str], unoriented: Iterable[tuple[str, str]] = ()) -> Self:
        """The same model, carrying these doubts."""
        twin = copy.copy(self)
        links = {frozenset(edge) for edge in unoriented}
        twin.problems = tuple(problems)
        twin.unoriented = frozenset(edge for edge in self.edges if frozenset(edge) in links) if links else frozenset()
        return twin

    @staticmethod
    def of(result: object, wanted: str = "a model or a learner's result") -> Network:
        """A model itself, a pgmpy model converted, or the single best model in a learner's result."""
        if isinstance(model := result.best_model if isinstance(result, Result) else result, Network):
            return model
        if type(result).__module__.startswith("pgmpy."):
            return Network.from_pgmpy(result)
        raise InputError(f"expected {wanted}, not a {type(result).__name__}")

    @classmethod
    def from_pgmpy(cls, model: Any) -> Network:
        """The network in pgmpy's `DiscreteBayesianNetwork`."""
        from ppltrees.scm.pgmpy_bridge import variables_from_pgmpy

        return cls(variables_from_pgmpy(model))

    @classmethod
    def from_pyro(
        cls, model: Callable[..., object], *args: object, latent: Sequence[str] = (), **kwargs: object
    ) -> Network:
        """The network that `model(*args, **kwargs)` describes. The sites in `latent` are marked as never observed.

        A site is finite and discrete, or a Normal whose mean is a weighted sum. With a plate over rows, the sites
        outside it are priors: the network has each parameter at its prior's mean, and `fit` learns them.
        """
        from ppltrees.scm.pyro_import.imported import ImportedModel

        try:
            inspect.signature(model).bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"from_pyro takes a Pyro function, then its arguments: {error}") from error
        imported = ImportedModel(partial(model, *args, **kwargs), distinct_names("latent site", latent))
        network = cls(imported.variables)
        network.priors = imported if imported.parameters else None
        return network

    @classmethod
    def from_networkx(cls, graph: nx.DiGraph) -> Network:
        """The inverse of `to_networkx`: each node carries `table`, and may carry `states` and `parents`."""
        from ppltrees.scm.networkx_bridge import variables_from_networkx

        network = cls(variables_from_networkx(graph))
        unoriented = [
            (str(cause), str(effect)) for cause, effect, known in graph.edges.data("oriented", True) if not known
        ]
        return network.doubted(graph.graph.get("problems", ()), unoriented)

    def to_pgmpy(self) -> Any:
        """pgmpy must give every edge a direction, so a model with unoriented ones warns."""
        from ppltrees.scm.pgmpy_bridge import to_pgmpy

        warn_of([*self.problems, *direction_problems(sorted(self.unoriented))])
        return to_pgmpy(self._variables.values())

    def to_networkx(self) -> nx.DiGraph:
        """Each node carries its variable's fields. An edge of unknown direction has `oriented=False`."""
        from ppltrees.scm.networkx_bridge import to_networkx

        graph = to_networkx(self._variables.values())
        graph.add_edges_from(self.unoriented, oriented=False)
        graph.graph.update({"problems": self.problems} if self.problems else {})
        return graph

    @property
    def graph(self) -> nx.DiGraph:
        """A fresh copy, so that editing it cannot change the model."""
        return self.to_networkx()

    def model(self, n: int | None = None) -> dict[str, torch.Tensor]:
        """The Pyro model: a site for each variable, in a plate of `n` rows if given. It returns their values.

        A state that is a number is that number, and text is its position. `pyro.do` takes all that `query` does.
        """
        from ppltrees.scm.program import network_model

        return network_model(self, n)

    def sample(self, n: int, do: Do = None, seed: Seed = 0) -> pd.DataFrame:
        """`n` rows, drawn through `pyro.do`.

        `do` is as in `query`. It also takes a sequence with a value for each row, where None leaves that row alone.
        """
        from ppltrees.scm.program import sample_network

        self._check_rows(n)
        pairs = {} if isinstance(do, Intervention) else assignments("do", do, self.variable_domains)
        by_row = {name: _codes_by_row(self.variable(name), how, n) for name, how in pairs.items() if _is_column(how)}
        rest = resolved(
            {name: pairs[name] for name in pairs if name not in by_row} if pairs else do, self.variable_domains
        )
        forced: dict[str, Codes | Variable] = {name: np.array(code) for name, code in rest.values.items()}
        forced |= by_row | rest.policies
        warn_of([*self.problems, *self.doubts(forced, self.names)])
        return self._labelled(sample_network(self, n, forced, seed))

    def experiment(
        self,
        n: int,
        intervened: float = 0.5,
        seed: Seed = 0,
        *,
        targets: Sequence[str] | None = None,
        column: str = "target",
    ) -> pd.DataFrame:
        """`n` rows of the observed variables. In a share `intervened` of them one of `targets` is set at random.

        `column` names each row's target, and is empty in the other rows. A target is given any of its states, or a
        number that is normal with its own mean and deviation.
        """
        from ppltrees.scm.program import sample_network

        self._check_rows(n)
        if column in self.observed:
            raise InputError(f"a variable is called {column!r}; name another column (--column) for the rows' targets")
        names = self.observed if targets is None else distinct_names("target", targets)
        if not names:
            raise InputError("an experiment needs one or more targets")
        random = generator(seed)
        treated = random.permutation(n) < round(n * fraction("intervened", intervened, closed=True))
        chosen = np.where(treated, random.integers(len(names), size=n), -1)
        forced: dict[str, Codes] = {}
        continuous = [name for name in names if not self.variable(name).domain.is_discrete]
        natural = sample_network(self, ROWS_FOR_A_SCALE, {}, random) if continuous else {}
        for position, name in enumerate(names):
            domain, rows = self.variable(name).domain, np.flatnonzero(chosen == position)
            forced[name] = np.full(n, MISSING if domain.is_discrete else np.nan, dtype=domain.dtype)
            if domain.is_discrete:
                forced[name][rows] = random.integers(domain.size, size=len(rows))
            else:
                forced[name][rows] = random.normal(natural[name].mean(), natural[name].std() or 1.0, len(rows))
        drawn = sample_network(self, n, forced, random)
        labels = pd.Series(np.array([*names, ""], dtype=object)[chosen], name=column)
        return pd.concat([self._labelled({name: drawn[name] for name in self.observed}), labels], axis=1)

    def model_draws(self, intervened: frozenset[str], condition: str | None) -> Sequence[Draw]:
        return [tuple(self._variables.values())]

    def doubts(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        return direction_problems(edges_that_matter(self.edges, self.unoriented, intervened, asked))

    def remarks(self, intervened: Collection[str], asked: Collection[str]) -> tuple[str, ...]:
        return (f"The parameters {listed(self.priors.parameters)} are at their prior means.",) if self.priors else ()

    def d_separated(self, first: str, second: str, given: Sequence[str] = ()) -> bool:
        """Whether the graph makes the two independent, given these others."""
        evidence = distinct_names("variable", given)
        self.variable(second)
        if first == second or first in evidence or second in evidence:
            raise InputError("d-separation needs two different variables, neither of them in given")
        return second not in self.d_connected(first, evidence)

    def d_connected(self, name: str, given: Sequence[str] = ()) -> set[str]:
        """Every variable with an open path to `name`, itself included."""
        evidence = [self.variable(each).name for each in distinct_names("variable", given)]
        trails = self._pgmpy_graph.active_trail_nodes(self.variable(name).name, observed=evidence)
        return set(trails[name])

    def describe(self) -> Description:
        rows = [
            (name, ", ".join(map(str, each.states)) or "any number", ", ".join(each.parents))
            for name, each in self._variables.items()
        ]
        facts: dict[str, object] = {"variables": len(self.names), "edges": len(self.edges)}
        if latent := [name for name, each in self._variables.items() if each.latent]:
            facts["latent"] = latent
        if self.priors:
            facts["parameters_at_their_prior_means"] = self.priors.parameters
        if self.unoriented:
            facts["direction_not_known"] = [f"{cause} - {effect}" for cause, effect in sorted(self.unoriented)]
        table = pd.DataFrame(rows, columns=["variable", "states", "parents"])
        return Description("Causal network", facts, tables={"structure": table}, problems=self.problems or None)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _identity(self) -> tuple[object, ...]:
        return tuple(self._variables.values())

    @cached_property
    def _pgmpy_graph(self) -> Any:
        from ppltrees.scm.pgmpy_bridge import pgmpy_graph

        return pgmpy_graph(self.names, self.edges)

    def _check_rows(self, n: int) -> None:
        if whole_number("n", n) * len(self.names) > MAX_SAMPLED_CELLS:
            raise LimitError(f"{n:,} rows of {len(self.names)} variables pass the limit of {MAX_SAMPLED_CELLS:,} cells")

    def _labelled(self, indices: Mapping[str, Codes]) -> pd.DataFrame:
        columns = {name: self.variable(name).domain.decode(codes) for name, codes in indices.items()}
        return pd.DataFrame(columns, copy=False)


def _is_column(how: Any) -> bool:
    """A Series has a value for each row, unless it is the answer to a query."""
    if isinstance(how, pd.Series):
        return not str(how.name).startswith("probability")
    return not isinstance(how, Mapping) and np.ndim(how) > 0


def _codes_by_row(variable: Variable, states: Any, rows: int) -> Codes:
    """Missing where the row is left alone."""
    if np.shape(states) != (rows,):
        raise InputError(f"do gives {len(states):,} states for {variable.name!r}, but there are {rows:,} rows")
    return variable.domain.encode(pd.Series(np.asarray(states, dtype=object), name=variable.name), missing=True)
