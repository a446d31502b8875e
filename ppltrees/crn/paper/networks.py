"""The paper's causal relational network and its baselines, for a few binary variables in causal order.

A sample is one of size x 2**size distinct inputs, a target and the values, so the encoder runs once on all of
them and an episode looks its samples up by number.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn

from ppltrees.crn.settings import PaperSettings
from ppltrees.scm.builders import parent_settings

MESSAGE_WIDTH = 32
DECODER_WIDTH = 128


class Reading(NamedTuple):
    """What a model makes of episodes at some of their steps. The LSTM baseline predicts no outcomes.

    `edge_logits` is (episodes, moments, cause, effect). `outcomes` is (episodes, moments, distinct input): the
    log-probability of the input's values under its intervention. `reconstruction` is a loss for each distinct input.
    """

    edge_logits: torch.Tensor
    outcomes: torch.Tensor | None = None
    reconstruction: torch.Tensor | None = None


def sample_numbers(values: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Each sample's position among the distinct inputs."""
    numbers = targets.long()
    for value in values.unbind(-1):
        numbers = 2 * numbers + value
    return numbers


def distinct_inputs(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The values and the one-hot target of every distinct input, in the order of `sample_numbers`."""
    values = torch.tensor(parent_settings(size), dtype=torch.float32)
    return values.repeat(size, 1), torch.eye(size).repeat_interleave(2**size, 0)


class CRN(nn.Module):
    """A relational encoder, a belief state that sums its encodings, and two decoders of that belief.

    The outcome decoder trains the encoder. The graph decoder sits behind a stop-gradient, which the
    "supervised" baseline removes. The "zero-belief" baseline shows both decoders zeros.
    """

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = _RelationalEncoder(settings.size, settings.belief_width)
        features = settings.belief_width + 2 * settings.standardise
        self.outcome_decoder = _OutcomeDecoder(features, settings)
        self.graph_decoder = _GraphDecoder(features, settings)

    def forward(self, samples: torch.Tensor, moments: torch.Tensor) -> Reading:
        """Read `samples`, (episodes, steps) from `sample_numbers`, after each of the step counts `moments`."""
        encodings, reconstruction = self.encodings()
        seen = torch.arange(samples.shape[1], device=samples.device) < moments[:, None]
        beliefs = seen.float() @ nn.functional.embedding(samples, encodings)
        edge_logits, conditionals = self.decode(beliefs, moments)
        return Reading(edge_logits, self.outcome_decoder.of_inputs(conditionals), reconstruction)

    def encodings(self) -> tuple[torch.Tensor, torch.Tensor]:
        """What each distinct input adds to the belief, and the loss of predicting its variables from each other."""
        encodings, reconstruction = self.encoder()
        if self.settings.model == "zero-belief":
            encodings = 0 * encodings
        elif self.settings.standardise:
            encodings = _whitened(encodings)
        return encodings, reconstruction

    def decode(self, beliefs: torch.Tensor, counts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Edge logits and outcome conditionals from beliefs that each sum `counts` samples."""
        if self.settings.standardise:
            seen = counts.clamp(min=1)[..., None].expand(*beliefs.shape[:-1], 1)
            beliefs = torch.cat([beliefs / seen, (seen / 30).log(), seen / 50], -1)
        for_graph = beliefs if self.settings.model == "supervised" else beliefs.detach()
        return self.graph_decoder(for_graph), self.outcome_decoder(beliefs)


class LSTMBaseline(nn.Module):
    """A plain MLP and an LSTM in place of the relational encoder and the sum, trained by the graph alone."""

    inputs: torch.Tensor

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("inputs", 2 * torch.cat(distinct_inputs(settings.size), 1) - 1, persistent=False)
        self.encoder = _mlp(2 * settings.size, 128, 64, settings.belief_width)
        self.memory = nn.LSTM(settings.belief_width, settings.belief_width, batch_first=True)
        self.graph_decoder = _GraphDecoder(settings.belief_width, settings)

    def forward(self, samples: torch.Tensor, moments: torch.Tensor) -> Reading:
        states, _ = self.memory(nn.functional.embedding(samples, self.encoder(self.inputs)))
        return Reading(self.graph_decoder(states[:, moments - 1]))


class _RelationalEncoder(nn.Module):
    """Each variable's own network predicts the others, and attention weighs the predictions of each variable."""

    values: torch.Tensor
    targets: torch.Tensor

    def __init__(self, size: int, belief_width: int) -> None:
        super().__init__()
        for name, tensor in zip(("values", "targets"), distinct_inputs(size), strict=True):
            self.register_buffer(name, tensor, persistent=False)
        self.predictors = _SeparateNetworks(size, [1 + size, 128, 64, (size - 1) * MESSAGE_WIDTH])
        self.attention = _mlp(MESSAGE_WIDTH, MESSAGE_WIDTH, 1)
        self.reconstruct = _mlp(MESSAGE_WIDTH, MESSAGE_WIDTH, 1)
        self.encode = _mlp(size * MESSAGE_WIDTH, 128, belief_width)
        # Source s predicts the others in order, so its prediction of variable v has this place among all of them.
        places = [[s * (size - 1) + v - (v > s) for s in range(size) if s != v] for v in range(size)]
        self.register_buffer("places", torch.tensor(places), persistent=False)

    def forward(self) -> tuple[torch.Tensor, torch.Tensor]:
        size = self.values.shape[1]
        inputs = torch.cat([2 * self.values.T[..., None] - 1, self.targets.expand(size, -1, -1)], -1)
        made = self.predictors(inputs).transpose(0, 1).reshape(len(self.values), -1, MESSAGE_WIDTH)
        predictions = made[:, self.places]
        combined = (self.attention(predictions).softmax(2) * predictions).sum(2)
        losses = nn.functional.binary_cross_entropy_with_logits(
            self.reconstruct(combined)[..., 0], self.values, reduction="none"
        )
        return self.encode(combined.flatten(1)), (losses * (1 - self.targets)).sum(1)


class _SeparateNetworks(nn.Module):
    """MLPs of one shape that share no parameters, run as one batched product."""

    def __init__(self, count: int, widths: list[int]) -> None:
        super().__init__()
        shapes = list(pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(count, *shape) * (2 / shape[0]) ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, shape[1]) for shape in shapes)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias, hidden.relu() if layer else hidden, weight)
        return hidden


class _OutcomeDecoder(nn.Module):
    """Each variable's chance given every setting of the earlier ones. An intervention drops its target's factor."""

    natural_factors: torch.Tensor

    def __init__(self, features: int, settings: PaperSettings) -> None:
        super().__init__()
        size = settings.size
        self.read = _reader(features, settings)
        self.conditionals = nn.Sequential(nn.ReLU(), nn.Linear(settings.reader_width, 2**size - 1))
        # Factor 2**(v + 1) - 2 + n is the chance of v's value given the earlier ones, where n spells all of them.
        lengths, outcomes = torch.arange(1, size + 1), torch.arange(2**size)[:, None]
        factors = 2**lengths - 2 + (outcomes >> (size - lengths))
        used = nn.functional.one_hot(factors).repeat(size, 1, 1) * (1 - distinct_inputs(size)[1][..., None])
        self.register_buffer("natural_factors", used.sum(1).T, persistent=False)

    def forward(self, beliefs: torch.Tensor) -> torch.Tensor:
        logits = self.conditionals(self.read(beliefs))
        return nn.functional.logsigmoid(torch.stack([-logits, logits], -1).flatten(-2))

    def of_inputs(self, conditionals: torch.Tensor) -> torch.Tensor:
        return conditionals @ self.natural_factors


class _GraphDecoder(nn.Module):
    """An LSTM that sees the belief at every step and writes the adjacency matrix, one effect at a time."""

    def __init__(self, features: int, settings: PaperSettings) -> None:
        super().__init__()
        self.read = _reader(features, settings)
        self.positions = nn.Parameter(torch.randn(settings.size - 1, settings.reader_width))
        self.lstm = nn.LSTM(settings.reader_width, DECODER_WIDTH, batch_first=True)
        self.causes = nn.Linear(DECODER_WIDTH, settings.size)

    def forward(self, beliefs: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(self.read(beliefs.reshape(-1, 1, beliefs.shape[-1])) + self.positions)
        logits = nn.functional.pad(self.causes(states).mT, (1, 0))
        possible = torch.ones_like(logits[0], dtype=torch.bool).triu(1)
        return logits.masked_fill(~possible, -torch.inf).reshape(*beliefs.shape[:-1], *possible.shape)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.change = nn.Sequential(nn.LayerNorm(width), _mlp(width, 2 * width, width))

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        return hidden + self.change(hidden)  # type: ignore[no-any-return]


def _reader(features: int, settings: PaperSettings) -> nn.Sequential:
    layers = [_Residual(settings.reader_width) for _ in range(settings.reader_layers)]
    closing = [nn.LayerNorm(settings.reader_width)] if layers else []
    return nn.Sequential(nn.Linear(features, settings.reader_width), *layers, *closing)


def _mlp(*widths: int) -> nn.Sequential:
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def _whitened(encodings: torch.Tensor) -> torch.Tensor:
    """Uncorrelated, with unit variance over the distinct inputs, so that no direction of the belief is too faint."""
    centred = (encodings - encodings.mean(0)).double()
    covariance = centred.T @ centred / len(centred)
    ridge = 1e-7 * covariance.diagonal().mean() * torch.eye(len(covariance), device=covariance.device)
    factor, _ = torch.linalg.cholesky_ex(covariance + ridge)
    return torch.linalg.solve_triangular(factor, centred.T, upper=False).T.float()  # type: ignore[no-any-return]
