from functools import reduce

import numpy as np
import pytest
import torch

import ppltrees as pt
from ppltrees.crn.paper.networks import sample_numbers

EPISODES = pt.crn.episodes(400, seed=11)
SAMPLES = sample_numbers(torch.from_numpy(EPISODES.values), torch.from_numpy(EPISODES.targets))
POSSIBLE = np.triu(np.ones((5, 5), dtype=bool), 1)


def untrained(model, **settings):
    return pt.crn.new_model(pt.crn.PaperSettings(model=model, **settings))


def moved_by(loss, part):
    gradients = torch.autograd.grad(loss, list(part.parameters()), allow_unused=True, retain_graph=True)
    return any(gradient is not None and gradient.any() for gradient in gradients)


def fed(episode, steps=range(100)):
    samples = ((EPISODES.values[episode, step], EPISODES.targets[episode, step]) for step in steps)
    return reduce(lambda belief, sample: belief.observe(*sample), samples, pt.crn.Belief())


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize(("model", "reaches"), [("crn", False), ("supervised", True), ("lstm", True)])
def test_the_graph_gradient_reaches_the_encoder_only_in_the_supervised_models(model, reaches, standardise):
    network = untrained(model, standardise=standardise and model != "lstm")
    reading = network(SAMPLES[:4], torch.tensor([5, 100]))
    graph_loss = reading.edge_logits.sigmoid().sum()
    assert moved_by(graph_loss, network.graph_decoder)
    assert moved_by(graph_loss, network.encoder) == reaches
    if model != "lstm":
        assert moved_by(reading.outcomes.sum(), network.encoder)


def test_zero_belief_reads_every_episode_alike():
    for part in untrained("zero-belief")(SAMPLES[:3], torch.tensor([1, 100]))[:2]:
        assert torch.allclose(part, part[0, 0].expand_as(part), atol=1e-6)


@pytest.mark.parametrize("model", ["crn", "lstm"])
def test_a_reading_uses_no_later_sample(model):
    network, changed = untrained(model), torch.cat([SAMPLES[:2, :10], SAMPLES[2:4, 10:]], 1)
    first, second = (network(each, torch.tensor([10, 11])).edge_logits for each in (SAMPLES[:2], changed))
    assert torch.allclose(first[:, 0], second[:, 0], atol=1e-7)
    assert not torch.equal(first[:, 1], second[:, 1])


def test_each_interventions_outcomes_sum_to_one():
    outcomes = untrained("crn")(SAMPLES[:1], torch.tensor([30])).outcomes.exp().reshape(5, 2, 2, 2, 2, 2)
    for target in range(5):
        assert outcomes[target].movedim(target, 0).reshape(2, -1).sum(1).tolist() == pytest.approx([1, 1], abs=1e-5)


def test_the_shipped_crn_is_near_the_bayes_limit_and_not_above_it():
    with torch.no_grad():
        logits = pt.crn.shipped("crn")(SAMPLES, torch.tensor([100])).edge_logits[:, 0].numpy()
    accuracy = ((logits > 0) == EPISODES.edges)[:, POSSIBLE].mean()
    assert 0.89 < accuracy < pt.crn.bayes_limit(EPISODES)[-1] + 0.01


def test_samples_fed_one_at_a_time_give_the_batch_reading_in_any_order():
    with torch.no_grad():
        reading = pt.crn.shipped("crn")(SAMPLES[:1], torch.tensor([100]))
    belief, backward = fed(0), fed(0, range(99, -1, -1))
    assert belief.samples == 100
    assert torch.allclose(belief.state, backward.state, atol=1e-10)
    assert belief.edge_probabilities.to_numpy() == pytest.approx(reading.edge_logits[0, 0].sigmoid().numpy(), abs=1e-3)
    under_first_on = reading.outcomes[0, 0, 16:32].exp().numpy()
    assert belief.predict({"x0": 1})["x4"] == pytest.approx(under_first_on[1::2].sum(), abs=1e-3)
    assert belief.predict({"x1": 0, "x2": 1})["x4"] == pytest.approx(belief.network.query("x4", {"x1": 0, "x2": 1})[1])


def test_predictions_approach_the_exact_interventional_distributions():
    def error(steps):
        return np.mean(
            [
                abs(
                    fed(episode, range(steps)).predict({"x1": 1})["x4"]
                    - EPISODES.network(episode).query("x4", {"x1": 1})[1]
                )
                for episode in range(12)
            ]
        )

    assert error(100) < error(2) / 3


def test_a_belief_stays_sound_long_past_the_training_length():
    once, ten_times = fed(0), fed(0, [*range(100)] * 10)
    assert ten_times.edge_probabilities.to_numpy() == pytest.approx(once.edge_probabilities.to_numpy(), abs=1e-4)


def test_observing_leaves_the_belief_as_it_was():
    empty = pt.crn.Belief()
    later = empty.observe({"x0": 1, "x1": 0, "x2": 0, "x3": 1, "x4": 1}, "x2")
    assert torch.equal(later.state, empty.observe([1, 0, 0, 1, 1], 2).state)
    assert empty.samples == 0 and not empty.state.any()


@pytest.mark.parametrize(
    ("values", "target", "message"),
    [
        ([0, 1], 0, "0 or 1 for each"),
        ([0, 1, 2, 0, 0], 0, "0 or 1"),
        ([0] * 5, "X1", "did you mean 'x1'"),
        ([0] * 5, 5, "target"),
    ],
)
def test_a_bad_sample_is_refused(values, target, message):
    with pytest.raises(pt.InputError, match=message):
        pt.crn.Belief().observe(values, target)
