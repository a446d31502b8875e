"""One table's regressions through the network's rounds: each guess in, and the statistics under it out."""

import numpy as np

from ppltrees.base.arrays import Bools, Floats
from ppltrees.crn.relational.additive import statistics
from ppltrees.crn.relational.additive.expansion import of_numbers, of_states
from ppltrees.crn.relational.additive.families import FEW_FEATURES, Guess, Layout, extra_columns, fit_families
from ppltrees.crn.relational.additive.least_squares import Sheet
from ppltrees.crn.relational.additive.statistics import Statistics, measure_families
from ppltrees.crn.relational.inputs import Sample

# A family's cost grows as the fourth power of its features.
MOST_LINE_FEATURES = 256
# A shifted condition with less than this many times the usual variance keeps its full weight, which is quicker.
NOISIER = 1.5


class Regressions:
    """`traits` is (variables, 3): how far each is from normal, and its commonest and missing shares."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        columns = list(zip(sample.columns, sample.continuous, strict=True))
        expansions = [of_numbers(codes) if continuous else of_states(codes) for codes, continuous in columns]
        present = np.array([~np.isnan(codes) if continuous else codes >= 0 for codes, continuous in columns])
        features, linear, second_scale, largest_share = zip(*expansions, strict=True)
        starts = np.cumsum([0, *map(len, features)])
        noise_starts = np.cumsum([starts[-1], *(each * (each <= FEW_FEATURES) for each in linear)])
        set_variables, set_rows = np.nonzero(sample.forced & present)
        self.layout = Layout(
            starts,
            noise_starts,
            np.array(linear),
            sample.continuous,
            np.array(second_scale),
            present,
            sample.forced,
            np.ascontiguousarray(set_rows),
            np.searchsorted(set_variables, np.arange(len(starts))),
        )
        self.traits = np.column_stack([np.abs(second_scale), largest_share, 1 - present.mean(axis=1)])
        self.set_shares = sample.forced.mean(axis=1)
        self._features = self._buffer = np.concatenate(features)
        self._gram = self._features @ self._features.T
        self._sums = self._by_condition(self._features)
        self._sheet = Sheet(self._features, self._gram, self._sums, sample.bounds)
        self._variances = np.ones(sample.soft.T.shape)
        self._last: tuple[bytes, Statistics] | None = None

    def held(self, log_odds: Floats, least: float) -> Bools:
        """(cause, effect) with `log_odds` above `least`. A family that is too large has its bar raised."""
        bars, most = np.full(len(log_odds), least), min(MOST_LINE_FEATURES, self.sample.bounds[-1] / 2)
        while (too_large := self.layout.linear @ (log_odds > bars) > most).any():
            bars[too_large] += 0.25
        return np.asarray((log_odds > bars) & (self.layout.linear > 0)[:, None])

    def measure(self, causes: Bools, siblings: Bools, shifted: Bools) -> Statistics:
        """Under a guess of (cause, effect), of confounded pairs and of (condition, variable) that are changed.

        The first guess has no siblings, since their noises come from the guess before.
        """
        key = b"".join(each.tobytes() for each in (causes, siblings, shifted))
        if self._last is None or self._last[0] != key:
            self._last = key, self._measured(causes, siblings, shifted)
        return self._last[1]

    def _measured(self, causes: Bools, siblings: Bools, shifted: Bools) -> Statistics:
        layout, (size, rows) = self.layout, self.sample.forced.shape
        weights = np.where(shifted.T & (self._variances > NOISIER), 1 / self._variances, 1.0)
        guess = Guess(causes.T.copy(), siblings.T.copy(), shifted.T.copy(), weights.copy())
        fits, noises = np.zeros((2, layout.noise_starts[-1] - layout.noise_starts[0], rows))
        shapes = fit_families(self._sheet, layout, guess, fits, noises)
        extras, roles = extra_columns(self._features, layout, guess, shapes.products, fits)
        self._sheet = self._sheet_with(noises, extras)
        found = Statistics(
            np.zeros((size, size, statistics.PAIR_STATISTICS)),
            np.zeros((*shifted.shape, statistics.CONDITION_STATISTICS)),
            np.zeros((size, statistics.VARIABLE_STATISTICS)),
        )
        probes = np.zeros((2, size, rows))
        measure_families(self._sheet, layout, guess, shapes, roles, self.sample.anchors, found, probes)
        self._probe(found.pairs, probes)
        self._variances = np.exp(found.conditions[..., statistics.LOG_VARIANCE].T / 10)
        return found

    def given_all_others(self) -> Floats:
        """Symmetric: the gain of each pair's lines beside all other lines, in all rows. It starts the first guess."""
        layout, rows = self.layout, self.sample.bounds[-1]
        owners = np.repeat(np.arange(len(layout.linear)), layout.linear)
        lines = np.arange(len(owners)) + (layout.starts[:-1] + layout.linear - layout.linear.cumsum())[owners]
        # The ridge keeps the inverse tame where there are nearly as many lines as rows.
        precision = np.linalg.inv(self._gram[np.ix_(lines, lines)] + (1 + len(lines) ** 2 / rows) * np.eye(len(lines)))
        member = 1.0 * (owners[:, None] == np.arange(len(layout.linear)))
        sizes = precision.diagonal() @ member / np.maximum(layout.linear, 1)
        shared = member.T @ precision**2 @ member / np.maximum(np.outer(sizes, sizes), 1e-300)
        np.fill_diagonal(shared, 0)
        return np.asarray((max(rows - len(lines), rows / 4) * shared - np.outer(layout.linear, layout.linear)) / 2)

    def _by_condition(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.sample.bounds[:-1], axis=1)

    def _sheet_with(self, noises: Floats, extras: Floats) -> Sheet:
        """The features stay where they are, in a buffer that grows when it must."""
        fixed, count = len(self._features), len(self._features) + len(noises) + len(extras)
        if count > len(self._buffer):
            self._buffer = np.empty((count + 2 * len(noises) + len(extras), noises.shape[1]))
            self._buffer[:fixed] = self._features
            self._features = self._buffer[:fixed]
        values, gram = self._buffer[:count], np.empty((count, count))
        np.concatenate([noises, extras], out=values[fixed:])
        gram[:fixed, :fixed], gram[fixed:, fixed:] = self._gram, values[fixed:] @ values[fixed:].T
        gram[fixed:, :fixed] = values[fixed:] @ self._features.T
        gram[:fixed, fixed:] = gram[fixed:, :fixed].T
        return Sheet(values, gram, np.concatenate([self._sums, self._by_condition(values[fixed:])]), self.sample.bounds)

    def _probe(self, pairs: Floats, probes: Floats) -> None:
        """Score tests of each variable's features against the size of each residual, and its product with the fit."""
        starts, (_, size, rows) = self.layout.starts, probes.shape
        scores = self._features @ probes.reshape(-1, rows).T
        # Gains summed over the features so far, from which any variable's are a difference.
        running = np.concatenate([np.zeros((1, 2 * size)), (scores**2 - 1).cumsum(axis=0) / 2])
        before, after_line, after_bends = (
            running[starts[:-1]],
            running[starts[:-1] + self.layout.linear],
            running[starts[1:]],
        )
        tested = pairs[..., statistics.LINE_FREEDOM] > 0
        pairs[..., statistics.UNEVEN_NOISE] = tested * (after_bends - before)[:, :size]
        pairs[..., statistics.INTERACTION] = tested * (after_line - before)[:, size:]
        pairs[..., statistics.SHARED_UNEVENNESS] = tested * (probes[0] @ probes[0].T) * np.sqrt(rows)
