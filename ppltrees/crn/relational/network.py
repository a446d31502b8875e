"""The relational network for real tables: a token for each ordered pair of variables, and for each condition's cells.

It works in rounds. It guesses each variable's causes, confounders and changes; the table is counted and regressed given
that guess; and it guesses again. Rows reach it only as those statistics.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from ppltrees.crn.relational import readings
from ppltrees.crn.relational.inputs import Inputs
from ppltrees.crn.relational.layers import Round, Supplement
from ppltrees.crn.relational.readings import Guess, Reader, Reading
from ppltrees.crn.settings import RelationalSettings

# The kinds of link in a pair. The last is symmetric.
CAUSE_ALONE, CAUSE_AND_HIDDEN, HIDDEN_ALONE = range(3)
# Log odds that are as good as minus infinity, and still have gradients.
IMPOSSIBLE = -1e4
# The rounds in which causes that act only together are put into the guess. After those, the network keeps them or not.
HINTED_ROUNDS = 2
# A pair is conditioned on as cause and effect while this share of its link's probability is causal.
LEAST_CAUSAL_SHARE = 0.3


class Scores(NamedTuple):
    """`links` is (tables, cause, effect, kinds): the log odds of each against the pair's having no link.

    `misdeclared` is (tables, conditions, variables): the log odds that a variable declared to be left alone is changed,
    or that one declared to be set still follows its causes.
    """

    links: torch.Tensor
    misdeclared: torch.Tensor


class _Tokens(NamedTuple):
    pairs: torch.Tensor | float
    cells: torch.Tensor | float


class RelationalNetwork(nn.Module):
    """Reads causes, hidden causes and the targets of conditions off a table. `pt.crn.edge_probabilities` runs it."""

    def __init__(self, settings: RelationalSettings) -> None:
        super().__init__()
        self.settings = settings
        inputs = [readings.FIRST_COUNT_INPUTS] + [readings.LATER_COUNT_INPUTS] * len(settings.thresholds)
        self.rounds = nn.ModuleList(Round(count, settings.width, settings.blocks) for count in inputs)
        further = readings.PAIR_INPUTS, readings.VARIABLE_INPUTS, readings.CELL_INPUTS
        self.supplements = nn.ModuleList(Supplement(*further, settings.width) for _ in inputs if settings.regressions)

    def forward(self, tables: Sequence[Inputs], passes: int = 1) -> list[Scores]:
        """The scores after each round of the last pass, for tables with equally many variables.

        A further pass repeats the rounds after the first, from the last one's guess (as in Jumper et al., 2021).
        """
        reader = Reader(tables, self.settings.regressions, next(self.parameters()).device)
        first_tokens, first_scores = self._round(0, reader, reader.first(), _Tokens(0.0, 0.0))
        scores = [first_scores]
        for turn in range(passes):
            tokens, latest, scores = first_tokens, scores[-1], [first_scores]
            with torch.set_grad_enabled(torch.is_grad_enabled() and turn == passes - 1):
                for number, threshold in enumerate(self.settings.thresholds, 1):
                    hinted = not self.training and not turn and number <= HINTED_ROUNDS
                    reading = reader.given(_guess(latest, reader), threshold, hinted)
                    tokens, latest = self._round(number, reader, reading, tokens)
                    scores.append(latest)
        return scores

    def _round(self, number: int, reader: Reader, reading: Reading, tokens: _Tokens) -> tuple[_Tokens, Scores]:
        if reading.regressed is None:
            pairs, strength = self.rounds[number](reading.counts, tokens.pairs)
            links = nn.functional.pad(strength[..., None], (0, 2), value=IMPOSSIBLE)
            return _Tokens(pairs, 0.0), Scores(links, torch.full(reader.judged.shape, IMPOSSIBLE, device=reader.device))
        supplement: Supplement = self.supplements[number]  # type: ignore[assignment]
        cells = tokens.cells + supplement.read_cells(reading.regressed.cells).float()
        added = supplement.before(reading.regressed.pairs, reading.regressed.variables, cells, reader.real)
        pairs, strength = self.rounds[number](reading.counts, tokens.pairs + added)
        alone, both, hidden = (
            strength[..., None] + supplement.kinds_of(pairs, reader.confoundable, IMPOSSIBLE)
        ).unbind(-1)
        links = torch.stack([alone, both, torch.logaddexp(hidden, hidden.mT)], -1)
        cells, misdeclared = supplement.after(cells, reader.real, *probabilities(links.detach()))
        return _Tokens(pairs, cells), Scores(links, misdeclared.masked_fill(~reader.judged, IMPOSSIBLE))


def log_chances(links: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The log probability of each kind of link in each ordered pair, and of the pair's having none."""
    links = links.masked_fill(torch.eye(links.shape[-2], dtype=torch.bool, device=links.device)[..., None], IMPOSSIBLE)
    cases = torch.cat([links, links[..., :HIDDEN_ALONE].transpose(-2, -3), torch.zeros_like(links[..., :1])], -1)
    logs = cases.log_softmax(-1)
    return logs[..., : HIDDEN_ALONE + 1], logs[..., -1]


def probabilities(links: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """That each variable causes each other one, and that each two share a hidden cause."""
    alone, both, hidden = log_chances(links)[0].exp().unbind(-1)
    return alone + both, hidden + both + both.mT


@torch.no_grad()
def _guess(scores: Scores, reader: Reader) -> Guess:
    """A link that may well be causal is conditioned on as if it could not be hidden, since either explains as much."""
    alone, both, hidden = scores.links.unbind(-1)
    causal = torch.logaddexp(alone, both)
    log_share = nn.functional.logsigmoid(torch.logaddexp(causal, causal.mT) - hidden)
    as_cause = torch.where(log_share > math.log(LEAST_CAUSAL_SHARE), causal - log_share, causal - hidden.relu())
    own = torch.eye(reader.size, dtype=torch.bool, device=reader.device)
    causes = (as_cause - nn.functional.softplus(as_cause.mT)).masked_fill(own, -math.inf)
    return Guess(causes, probabilities(scores.links)[1].logit(1e-6), scores.misdeclared.detach())
