"""The layers of one round: tokens for the ordered pairs of variables, and smaller ones for each condition's cells."""

import torch
from torch import nn

CELL_WIDTH, CELL_CHANNELS = 32, 8
# Before training: the log odds of a link's being a cause alone, a cause and confounded, or confounded alone.
FIRST_KINDS = (0.0, -4.0, -2.5)


class Round(nn.Module):
    """Reads the counts, updates the pairs' tokens, and scores each pair's link."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.read = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(blocks)))
        self.score = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, features: torch.Tensor, tokens: torch.Tensor | float) -> tuple[torch.Tensor, torch.Tensor]:
        updated = self.blocks(tokens + self.read(features).float())
        with in_full_precision(updated):
            # Most pairs have no edge, and a sparse first guess keeps early counting cheap.
            return updated, 2 * self.score(updated)[..., 0] - 3


class Supplement(nn.Module):
    """What a round has beyond the counts. It starts by adding nothing, so a network of counts can be given one."""

    def __init__(self, pair_inputs: int, variable_inputs: int, cell_inputs: int, width: int) -> None:
        super().__init__()
        self.read_cells = nn.Sequential(
            nn.Linear(cell_inputs, CELL_WIDTH), nn.GELU(), nn.Linear(CELL_WIDTH, CELL_WIDTH)
        )
        self.normalise_cells = nn.LayerNorm(CELL_WIDTH)
        self.send_to_pairs = nn.Linear(CELL_WIDTH, 2 * CELL_CHANNELS)
        self.send_to_cells = nn.Linear(CELL_WIDTH, CELL_CHANNELS)
        self.update_cells = nn.Sequential(
            nn.Linear(CELL_WIDTH + 7 * CELL_CHANNELS, CELL_WIDTH), nn.GELU(), nn.Linear(CELL_WIDTH, CELL_WIDTH)
        )
        self.score_cells = nn.Linear(CELL_WIDTH, 1)
        self.read_pairs = nn.Linear(pair_inputs + CELL_CHANNELS, width)
        self.read_ends = nn.Sequential(nn.Linear(variable_inputs, width), nn.GELU(), nn.Linear(width, 2 * width))
        self.write = nn.Linear(width, width)
        self.normalise = nn.LayerNorm(width)
        self.kinds = nn.Linear(width, len(FIRST_KINDS))
        for parameter in (*self.write.parameters(), *self.kinds.parameters()):
            nn.init.zeros_(parameter)

    def before(
        self, pairs: torch.Tensor, variables: torch.Tensor, cells: torch.Tensor, real: torch.Tensor
    ) -> torch.Tensor:
        """What to add to the pairs' tokens. A pair hears of the conditions in which both of its ends stand out.

        `cells` is (tables, conditions, variables, width), and `real` is 0 for the conditions that only pad a batch.
        """
        first, second = (self.send_to_pairs(self.normalise_cells(cells)).relu() * real).chunk(2, -1)
        together = torch.einsum("tcik,tcjk->tijk", first, second).log1p()
        as_cause, as_effect = self.read_ends(variables).chunk(2, -1)
        hidden = self.read_pairs(torch.cat([pairs, together], -1))
        hidden = hidden.add_(as_cause[:, :, None]).add_(as_effect[:, None])
        return self.write(nn.functional.gelu(hidden)).float()  # type: ignore[no-any-return]

    def kinds_of(self, tokens: torch.Tensor, confoundable: torch.Tensor, impossible: float) -> torch.Tensor:
        """The log probability of each kind of link, given that there is one."""
        with in_full_precision(tokens):
            logits = 2 * self.kinds(self.normalise(tokens)) + tokens.new_tensor(FIRST_KINDS)
        closed = ~(confoundable[:, :, None] & confoundable[:, None])[..., None] & (logits.new_tensor(FIRST_KINDS) < 0)
        return logits.masked_fill(closed, impossible).log_softmax(-1)  # type: ignore[no-any-return]

    def after(
        self, cells: torch.Tensor, real: torch.Tensor, causes: torch.Tensor, confounded: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The cells' tokens and log odds, once each has heard from its neighbours, its condition and its variable."""
        own = self.normalise_cells(cells)
        sent = self.send_to_cells(own).relu() * real
        neighbours = [torch.einsum("tij,tcjk->tcik", each, sent) for each in (causes, causes.mT, confounded)]
        by_variable = sent.sum(1, keepdim=True) / real.sum(1, keepdim=True)
        pooled = [sent.sum(2, keepdim=True), sent.amax(2, keepdim=True), by_variable, by_variable.mean(2, keepdim=True)]
        heard = torch.cat([*neighbours, *(each.expand_as(sent) for each in pooled)], -1).log1p()
        cells = cells + self.update_cells(torch.cat([own, heard], -1))
        with in_full_precision(cells):
            # Most declarations are right.
            return cells, 2 * self.score_cells(cells)[..., 0] - 4


def in_full_precision(tokens: torch.Tensor) -> torch.autocast:
    """Log odds need more digits than half precision has."""
    return torch.autocast(tokens.device.type, enabled=False)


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
