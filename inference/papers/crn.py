"""The CRN paper's experiments: its four models, our tuned CRN and the Bayes limit. Redraws Figures 3 and 4.

python -m inference.papers.crn [RUNS_FOLDER]

Each of the paper's recipes in models/crn is trained with three seeds into RUNS_FOLDER (runs/crn), or read from there
if it is finished. The tuned CRN is the one that ships. The figures show the first seed.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import nn

import ppltrees as pt
from inference.harness import print_table
from ppltrees.crn.paper.networks import sample_numbers

ROOT = Path(__file__).parents[2]
EPISODES, OUTCOME_EPISODES, SEED = 5000, 200, 2020
TRAINING_SEEDS = range(3)
PROBE_STEPS, PROBE_BATCH, PROBE_EPISODES = 3000, 256, 100_000
MOMENTS = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 60, 80, 100])
# Each model's recipe, and the accuracy that the paper reports for it.
MODELS = {
    "CRN": ("paper-crn", 0.90),
    "supervised": ("paper-supervised", 0.95),
    "LSTM": ("paper-lstm", 0.70),
    "zero belief": ("paper-zero-belief", 0.60),
}
COLOURS = {name: f"C{number}" for number, name in enumerate([*MODELS, "tuned CRN"])}
POSSIBLE = np.triu(np.ones((5, 5), dtype=bool), 1)


@torch.no_grad()
def read(model, episodes, moments=MOMENTS):
    """Edge probabilities at each moment, and the first episodes' predicted outcomes."""
    samples = sample_numbers(torch.from_numpy(episodes.values), torch.from_numpy(episodes.targets))
    readings = (model(block, torch.from_numpy(moments)) for block in samples.split(OUTCOME_EPISODES))
    first = next(readings)
    edges = torch.cat([first.edge_logits, *(each.edge_logits for each in readings)]).sigmoid().numpy()
    return edges, None if first.outcomes is None else first.outcomes.exp().numpy()


def exact_outcomes(network: pt.Network) -> np.ndarray:
    """pgmpy's joint distribution under each of the ten interventions, laid out as the CRN's predictions are."""
    joint = np.empty((5, *(2,) * 5))
    from pgmpy.inference import VariableElimination

    model = network.to_pgmpy()
    for target, name in enumerate(network.names):
        others, engine = [each for each in network.names if each != name], VariableElimination(model.do([name]))
        for value in (0, 1):
            factor = engine.query(others, {name: value}, show_progress=False)
            np.moveaxis(joint[target], target, 0)[value] = factor.values.transpose(
                [factor.variables.index(each) for each in others]
            )
    return joint.ravel()


def accuracy_axes(axes, title: str, limit: np.ndarray, over_training: bool = False) -> None:
    style = {"color": "black", "linestyle": "--", "label": "Bayes limit"}
    if over_training:
        axes.axhline(limit[-1], **style)
    else:
        axes.plot(np.arange(1, 101), limit, **style)
    axes.set(title=title, xlabel="training step" if over_training else "samples seen", ylim=(0.45, 1))
    axes.set_ylabel("edge accuracy")
    axes.legend(fontsize=7, ncols=3, loc="upper left", frameon=False)


def figure_3(runs, limit) -> Figure:
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, letter, name in zip(figure.subplots(1, 2), "ab", ("CRN", "supervised"), strict=True):
        stages = np.array_split(np.arange(len(runs[name].history)), 4)
        for stage, shade in zip(stages, np.linspace(0.85, 0.1, 4), strict=True):
            held_out = [runs[name].history[at] for at in stage]
            curve, label = np.mean([each.accuracy for each in held_out], axis=0), f"to step {held_out[-1].step:,}"
            axes.plot(np.arange(1, 101), curve, color=colormaps["viridis"](shade), label=label)
        accuracy_axes(axes, f"{letter}) {name}", limit)
    return figure


def figure_4(runs, limit, episodes, edges, accuracy, distance) -> Figure:
    figure = Figure(figsize=(12, 7), layout="constrained")
    panels = figure.subplot_mosaic("aaabbbeee;aaabbbeee;112233ddd;445566ddd")
    for name, run in runs.items():
        steps, scores = zip(*((each.step, each.accuracy[-1]) for each in run.history), strict=True)
        panels["a"].plot(steps, scores, color=COLOURS[name], label=name)
        panels["b"].plot(104, MODELS[name][1], "*", color=COLOURS[name])
    for name in edges:
        line = (0, (3, 3)) if name == "zero belief" else "-"
        panels["b"].plot(MOMENTS, accuracy[name].mean(axis=0), color=COLOURS[name], linestyle=line, label=name)
        if name in distance:
            panels["e"].plot(MOMENTS, distance[name], color=COLOURS[name], label=name)
    accuracy_axes(panels["a"], "a) After 100 samples", limit, over_training=True)
    accuracy_axes(panels["b"], "b) When trained (stars: the paper's)", limit)
    panels["e"].set(title="e) Predicted outcomes", xlabel="samples seen", ylabel="total variation", ylim=(0, None))
    panels["e"].legend(fontsize=7, frameon=False)
    shown = {"c) truth": episodes.edges[0], **{name: edges[name][0, -1] for name in edges}}
    for key, (title, matrix) in zip("123456", shown.items(), strict=True):
        panels[key].imshow(matrix, cmap="Blues", vmin=0, vmax=1)
        panels[key].set(title=title, xticks=[], yticks=[])
    truth = episodes.edges[:, POSSIBLE]
    for name in ("CRN", "tuned CRN"):
        for present, line in ((True, "-"), (False, ":")):
            chances, label = edges[name][:, -1, POSSIBLE][truth == present], f"{name}, {'' if present else 'no '}edge"
            panels["d"].hist(
                chances, np.linspace(0, 1, 21), histtype="step", color=COLOURS[name], linestyle=line, label=label
            )
    panels["d"].set(title="d) Decoded after 100 samples", xlabel="edge probability", ylabel="pairs")
    panels["d"].legend(fontsize=7, loc="upper center", frameon=False)
    return figure


def right_at_the_end(model, episodes) -> float:
    """The share of the 10 possible edges decoded rightly after 100 samples."""
    return ((read(model, episodes, MOMENTS[-1:])[0][:, 0] > 0.5) == episodes.edges)[:, POSSIBLE].mean()


def over_all_pairs(accuracy: float) -> float:
    """The other 10 ordered pairs are never edges, and no model claims them."""
    return (1 + accuracy) / 2


def probed(model, training, episodes) -> float:
    """The accuracy of a fresh MLP that is trained on the model's last beliefs, whitened: how much they hold."""
    with torch.no_grad():
        encodings, beliefs = model.encodings()[0].double(), []
        for each in (training, episodes):
            samples = sample_numbers(torch.from_numpy(each.values), torch.from_numpy(each.targets))
            beliefs.append(nn.functional.embedding_bag(samples, encodings, mode="sum"))
    variances, axes = torch.linalg.eigh(beliefs[0].T.cov())
    seen, unseen = (
        ((each - beliefs[0].mean(0)) @ axes / variances.clamp(min=1e-12).sqrt()).float() for each in beliefs
    )
    truth = torch.from_numpy(training.edges[:, POSSIBLE]).float()
    torch.manual_seed(0)
    probe = nn.Sequential(nn.Linear(seen.shape[1], 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.Adam(probe.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=PROBE_STEPS)
    for batch in torch.randint(len(seen), (PROBE_STEPS, PROBE_BATCH)):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(probe(seen[batch]), truth[batch]).backward()
        optimizer.step()
        schedule.step()
    return ((probe(unseen) > 0).numpy() == episodes.edges[:, POSSIBLE]).mean()


def trained(recipe: str, folder: Path, seed: int, label: str = "", **changes) -> pt.crn.TrainingRun:
    with pt.show_progress():
        return pt.crn.train(
            ROOT / f"models/crn/{recipe}.toml", folder / f"{recipe}{label}-{seed}", seed=seed, **changes
        )


def accuracies(runs, episodes, limit: float) -> None:
    scores = {name: [right_at_the_end(run.model, episodes) for run in own] for name, own in runs.items()}
    scores |= {"tuned CRN": [right_at_the_end(pt.crn.shipped("crn"), episodes)], "Bayes limit": [limit]}
    rows = [
        {
            "model": name,
            "paper": MODELS[name][1] if name in MODELS else np.nan,
            "10 possible edges": np.mean(own),
            "20 ordered pairs": over_all_pairs(np.mean(own)),
            "each run, of 10": np.round(own, 4).tolist(),
        }
        for name, own in scores.items()
    ]
    print_table(f"Edge accuracy at 100 samples, {EPISODES:,} episodes", rows)


def supervision(runs, episodes, folder: Path) -> None:
    """What the graph's gradient adds. The paper's encoder has no outcome loss, so one CRN here has none."""
    without = trained("paper-crn", folder, 0, "-no-outcomes", episodes={"moments": 10, "outcome_weight": 0})
    models = {"CRN, no outcome loss": without.model, **{name: runs[name].model for name in ("CRN", "supervised")}}
    training = pt.crn.episodes(PROBE_EPISODES, seed=SEED + 1)
    rows = [
        {"encoder": name, "own decoder": right_at_the_end(model, episodes), "probe": probed(model, training, episodes)}
        for name, model in models.items()
    ]
    rows.append({"encoder": "untrained", "probe": probed(pt.crn.new_model(pt.crn.PaperSettings()), training, episodes)})
    print_table("Accuracy over the 10 possible edges, first seed", rows)


def curves(runs, episodes, limit) -> None:
    exact = np.array([exact_outcomes(episodes.network(at)) for at in range(OUTCOME_EPISODES)])
    models = {name: run.model for name, run in runs.items()} | {"tuned CRN": pt.crn.shipped("crn")}
    edges, accuracy, distance = {}, {}, {}
    for name, model in models.items():
        edges[name], outcomes = read(model, episodes)
        accuracy[name] = ((edges[name] > 0.5) == episodes.edges[:, None])[..., POSSIBLE].mean(axis=-1)
        if outcomes is not None:
            distance[name] = np.abs(outcomes - exact[:, None]).sum(axis=-1).mean(axis=0) / 2 / 10
    print_table(
        f"Total variation from pgmpy's interventional joint, by samples seen, {OUTCOME_EPISODES} episodes",
        ({"model": name, **dict(zip(MOMENTS.tolist(), curve, strict=True))} for name, curve in distance.items()),
    )
    figure_3(runs, limit).savefig(ROOT / "docs/crn-figure-3.png", dpi=75)
    figure_4(runs, limit, episodes, edges, accuracy, distance).savefig(ROOT / "docs/crn-figure-4.png", dpi=75)


def main(folder: Path) -> None:
    runs = {name: [trained(recipe, folder, seed) for seed in TRAINING_SEEDS] for name, (recipe, _) in MODELS.items()}
    first, episodes = {name: own[0] for name, own in runs.items()}, pt.crn.episodes(EPISODES, seed=SEED)
    limit = pt.crn.bayes_limit(episodes)
    accuracies(runs, episodes, limit[-1])
    supervision(first, episodes, folder)
    curves(first, episodes, limit)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "runs/crn")
