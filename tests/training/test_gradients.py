from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.client.training.gradients import log_likelihood_gradient
from scrimmage.client.training.model import TrainableModel
from scrimmage.client.training.reinforce import baselines, returns_to_go
from scrimmage.shared.contracts.environments.spaces import Space
from scrimmage.shared.contracts.environments.specs import Side

ROWS = 50
SEEN = Space.box([0, -np.inf, -3], [100, np.inf, 1], (3,))


def autograd(weights, sizes, activation, observations, credits, log_probability):
    """`log_probability` takes the outputs, and the weights that follow the layers."""
    flat = torch.tensor(weights, requires_grad=True)
    values = (torch.tensor(observations) - torch.tensor([50, 0, -1])) / torch.tensor([50, 1, 2])
    rest = flat
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        weight, bias, rest = rest.tensor_split([inputs * outputs, (inputs + 1) * outputs])
        values = getattr(torch, activation)(values) if layer else values
        values = torch.nn.functional.linear(values, weight.view(outputs, inputs), bias)
    (torch.tensor(credits) * log_probability(values, rest)).sum().backward()
    return flat.grad.numpy()


def example(actions, hidden, activation):
    side = Side(name="agent", seats=(0,), observation_space=SEEN, action_space=actions)
    model, rng = TrainableModel(side, hidden, activation, explores=True), np.random.default_rng(0)
    observations = rng.uniform([0, -2, -3], [100, 2, 1], (ROWS, 3)).astype(np.float32).astype(float)
    return model, rng, rng.normal(0, 0.5, model.size), observations, rng.normal(size=ROWS)


NETWORKS = pytest.mark.parametrize(
    ("hidden", "activation"), [([], "tanh"), ([5, 4], "tanh"), ([6], "relu")]
)


@NETWORKS
def test_the_gradient_of_masked_choices_is_autograd_s(hidden, activation):
    model, rng, weights, seen, credits = example(
        Space.multi_discrete([4, 3], start=[0, 2]), hidden, activation
    )
    chosen, masks = rng.integers([4, 3], size=(ROWS, 2)), rng.random((ROWS, 7)) < 0.5
    masks[np.arange(ROWS)[:, None], chosen + np.array([0, 4])] = True

    def log_probability(logits, _):
        parts = logits.masked_fill(~torch.tensor(masks), -torch.inf).split([4, 3], dim=1)
        return sum(
            torch.distributions.Categorical(logits=part).log_prob(torch.tensor(column))
            for part, column in zip(parts, chosen.T, strict=True)
        )

    rows = {"observations": seen, "masks": masks, "actions": chosen + np.array([0, 2])}
    expected = autograd(weights, [3, *hidden, 7], activation, seen, credits, log_probability)
    np.testing.assert_allclose(log_likelihood_gradient(model, weights, rows, credits), expected)


@NETWORKS
def test_the_gradient_of_clipped_gaussian_actions_is_autograd_s(hidden, activation):
    model, rng, weights, seen, credits = example(Space.box(-1, 1, (2,)), hidden, activation)
    actions = rng.normal(size=(ROWS, 2)).clip(-1, 1)

    def log_probability(means, log_std):
        taken = torch.tensor(actions)
        inside = torch.distributions.Normal(means, log_std.exp()).log_prob(taken)
        beyond = torch.special.log_ndtr(taken * (means - taken) / log_std.exp())
        return torch.where(taken.abs() == 1, beyond, inside).sum(dim=1)

    rows = {"observations": seen, "actions": actions}
    expected = autograd(weights, [3, *hidden, 2], activation, seen, credits, log_probability)
    np.testing.assert_allclose(log_likelihood_gradient(model, weights, rows, credits), expected)


@given(
    st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=20), min_size=1, max_size=5),
    st.sampled_from([0.0, 0.5, 0.99, 1.0]),
)
def test_each_action_is_credited_with_its_own_return_to_go(trajectories, discount):
    ends = [step == len(each) - 1 for each in trajectories for step in range(len(each))]
    expected = [
        sum(reward * discount**k for k, reward in enumerate(each[step:]))
        for each in trajectories
        for step in range(len(each))
    ]
    returns = returns_to_go(np.concatenate(trajectories), np.array(ends), discount)
    np.testing.assert_allclose(returns, expected, atol=1e-9)


def test_a_baseline_leaves_out_every_seat_of_its_own_episode():
    episodes, steps = np.array([0, 0, 0, 1, 2, 2, 2]), np.array([0, 1, 0, 0, 0, 1, 2])
    returns = np.array([1.0, 2, 3, 5, 7, 11, 13])
    assert baselines(returns, episodes, steps) == pytest.approx([6, 11, 6, 11 / 3, 3, 2, 0])
