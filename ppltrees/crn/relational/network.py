"""The relational network for real tables: a token for each ordered pair of variables.

It works in rounds. It guesses each variable's parents, the table is counted given those guesses, and it
guesses again. Rows reach it only as counts, so their number and order cost it nothing.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product, starmap

import numpy as np
import torch
from torch import nn

from ppltrees.base.arrays import Bools, Floats, Ints
from ppltrees.crn.relational import evidence
from ppltrees.crn.relational.packing import PackedTable
from ppltrees.crn.settings import RelationalSettings
from ppltrees.crn.training.processes import on_device

# Evidence and row counts past these were never seen in training, and mean the same as these.
MOST_NATS = 3e4
MOST_ROWS = 2e5
MEASURES = 18
EFFECTS_IN_A_JOB = 12
HINTED_ROUNDS = 2
MOST_SEARCH_WORK = 1e12


class RelationalNetwork(nn.Module):
    def __init__(self, settings: RelationalSettings) -> None:
        super().__init__()
        self.settings = settings
        inputs = [3 * MEASURES + 2] + [MEASURES + 3] * len(settings.thresholds)
        self.rounds = nn.ModuleList(_Round(count, settings.width, settings.blocks) for count in inputs)

    def forward(self, tables: Sequence[PackedTable]) -> torch.Tensor:
        """Edge scores after each round, (rounds, tables, cause, effect), for tables with equally many variables."""
        count, size, device = len(tables), tables[0].size, next(self.parameters()).device
        marginal = np.zeros((count, 3, size, size, evidence.STATISTICS))
        _in_threads(lambda at, effects: evidence.marginal_evidence(*tables[at], effects, marginal[at]), count, size)
        measures = _measures(on_device(marginal, device)).unbind(1)
        diagonal = torch.eye(size, device=device).expand(count, size, size)[..., None]
        features = torch.cat([*measures, diagonal, torch.full_like(diagonal, math.log(size) - 3)], -1)
        tokens, scores = self.rounds[0](features, 0.0)
        all_scores = [scores]
        conditional, chosen = marginal[:, 0].copy(), np.zeros((count, size, size), dtype=bool)
        silent = np.zeros_like(chosen) if self.training else _silent_pairs(tables, conditional)
        for number, threshold in enumerate(self.settings.thresholds, 1):
            logits = edge_logits(scores.detach())
            odds = logits.cpu().numpy()
            if number <= HINTED_ROUNDS:
                odds = np.where(silent, np.maximum(odds, 1), odds)
            _recount(tables, odds, threshold, chosen, conditional)
            parents = on_device(chosen, device).float()
            guess = torch.stack([parents, _long_paths(parents), logits.sigmoid()], -1)
            features = torch.cat([_measures(on_device(conditional, device)), guess], -1)
            tokens, scores = self.rounds[number](features, tokens)
            all_scores.append(scores)
        return torch.stack(all_scores)


def edge_logits(scores: torch.Tensor) -> torch.Tensor:
    """A pair has one edge, the other or neither, with weights exp(score), exp(reverse score) and 1."""
    logits = scores - nn.functional.softplus(scores.mT)
    return logits.masked_fill(torch.eye(scores.shape[-1], dtype=torch.bool, device=scores.device), -math.inf)


def pair_losses(scores: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
    """The cross-entropy of each pair's three cases, split between its two cells."""
    normaliser = torch.logaddexp(scores, nn.functional.softplus(scores.mT))
    return (normaliser / 2 - edges * scores) * (1 - torch.eye(scores.shape[-1], device=scores.device))


class _Round(nn.Module):
    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(blocks)))
        self.score = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, features: torch.Tensor, tokens: torch.Tensor | float) -> tuple[torch.Tensor, torch.Tensor]:
        updated = self.blocks(tokens + self.read(features))
        # Most pairs have no edge, and a sparse first guess keeps early counting cheap.
        return updated, 2 * self.score(updated)[..., 0] - 3


class _Block(nn.Module):
    """Each pair hears from its reverse, from all pairs that share one of its ends, and from paths i - k - j."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channels = width // 4
        self.normalise = nn.LayerNorm(width)
        self.send = nn.Linear(width, 5 * self.channels)
        self.from_pair = nn.Linear(width + 3 * self.channels, 2 * width)
        self.from_ends = nn.Linear(4 * self.channels, 4 * width, bias=False)
        self.update = nn.Linear(2 * width, width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        pairs = self.normalise(tokens)
        reverse, messages = self.send(pairs).tensor_split([2 * self.channels], -1)
        # A message can be exactly zero, so sums over a hundred unrelated variables stay as they are over ten.
        first, second, shared = messages.relu().chunk(3, -1)
        paths = (_as_matrices(first, 1) @ _as_matrices(second, 2)).log1p().permute(0, 2, 3, 1)
        ends = torch.cat([shared.amax(1), shared.amax(2), shared.sum(1).log1p(), shared.sum(2).log1p()], -1)
        as_cause, as_effect = self.from_ends(ends).chunk(2, -1)
        hidden = self.from_pair(torch.cat([pairs, reverse.transpose(1, 2), paths], -1))
        hidden = hidden.add_(as_cause[:, :, None]).add_(as_effect[:, None])
        return tokens + self.update(hidden.relu_())  # type: ignore[no-any-return]


def _as_matrices(messages: torch.Tensor, halvings: int) -> torch.Tensor:
    """Channels first, with alternate runs of them transposed, so that products cover chains, forks and colliders."""
    runs = messages.permute(0, 3, 1, 2).chunk(2**halvings, 1)
    return torch.cat([run.mT if position % 2 else run for position, run in enumerate(runs)], 1)


def _measures(statistics: torch.Tensor) -> torch.Tensor:
    """The statistics of every pair on scales that suit a network: (..., cause, effect, MEASURES)."""
    nats = statistics[..., : evidence.FREEDOM].clone()
    freedom = statistics[..., evidence.FREEDOM]
    nats[..., evidence.INFORMATION] -= freedom / 2
    nats[..., evidence.POOLED] -= statistics[..., evidence.POOLED_FREEDOM] / 2
    directed = nats[..., : evidence.BEST_CONTEXT]
    surprise = nats[..., evidence.INFORMATION] / (freedom / 2 + 0.5).sqrt()
    signed = torch.cat([nats, directed - directed.transpose(-2, -3), surprise[..., None]], -1).float()
    sizes = statistics[..., evidence.FREEDOM : evidence.EFFECT_ENTROPY].float()
    totals = torch.cat([statistics[..., :1], statistics[..., evidence.EFFECT_ENTROPY :]], -1).float()
    per_row = totals / sizes[..., -1:].clamp(min=1)
    unscaled = torch.cat([signed.clamp(-MOST_NATS, MOST_NATS), sizes.clamp(max=MOST_ROWS), 100 * per_row], -1)
    return (unscaled.abs() + 1).log().copysign(unscaled) / 2


def _long_paths(parents: torch.Tensor) -> torch.Tensor:
    """1 where a path of two or more one-way edges runs from cause to effect, so that the reverse edge makes a cycle."""
    reach = one_way = parents * (1 - parents.mT)
    for _ in range(4):
        reach = (reach + reach @ reach).clamp(max=1)
    return (one_way @ reach).clamp(max=1)


def _silent_pairs(tables: Sequence[PackedTable], marginal: Floats) -> Bools:
    """Causes that only act together, which no first guess can hold. The search is cubic, so a huge table skips it."""
    found = np.zeros(marginal.shape[:-1], dtype=bool)

    def work(at: int, effects: Ints) -> None:
        bits, starts = tables[at]
        if float(starts[len(found[at])]) ** 3 * 64 * (len(bits) + 64) <= MOST_SEARCH_WORK:
            evidence.silent_pairs(bits, starts, effects, marginal[at], found[at])

    _in_threads(work, len(tables), tables[0].size)
    return found


def _recount(tables: Sequence[PackedTable], logits: Floats, threshold: float, chosen: Bools, out: Floats) -> None:
    least = math.log(threshold / (1 - threshold))

    def work(at: int, effects: Ints) -> None:
        evidence.conditional_evidence(*tables[at], effects, logits[at], least, chosen[at], out[at])

    _in_threads(work, len(tables), tables[0].size)


def _in_threads(work: Callable[[int, Ints], None], count: int, size: int) -> None:
    """Share out the tables, and the effects of large ones, among as many threads as torch uses."""
    shares = np.array_split(np.arange(size), min(torch.get_num_threads(), 1 + size // EFFECTS_IN_A_JOB))
    jobs = list(product(range(count), shares))
    threads = min(torch.get_num_threads(), len(jobs))
    if threads == 1:
        list(starmap(work, jobs))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, *zip(*jobs, strict=True)))
