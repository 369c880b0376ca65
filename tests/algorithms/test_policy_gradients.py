"""The estimators, distributions and losses of the policy-gradient algorithms."""

import itertools
import typing

import numpy as np
import pytest
import torch

from randori.algorithms.deep.distributions import create_distribution
from randori.algorithms.deep.modules import AgentNetworks
from randori.algorithms.deep.trajectories import Trajectories
from randori.algorithms.policy_gradient.algorithms import sample_policy
from randori.algorithms.policy_gradient.estimators import (
    CriticEstimates,
    PsiWeight,
    compute_gae,
    compute_psi,
    compute_td_targets,
)
from randori.algorithms.policy_gradient.ppo_trainer import compute_clipped_loss
from randori.algorithms.policy_gradient.trainer import (
    compute_expected_q,
    compute_policy_gradient_loss,
)
from randori.networks.normalisation import RunningMoments
from tests.helpers import compose_config

PSI_WEIGHTS = typing.get_args(PsiWeight)


def create_trajectories(rewards, last, continuations=None, times=None):
    """By default every trajectory ends by termination. The other fields are None."""
    continuations = np.logical_not(last) if continuations is None else continuations
    return Trajectories(**dict.fromkeys(Trajectories._fields))._replace(
        rewards=np.float32(rewards),
        last=np.array(last, bool),
        continuations=np.int8(continuations),
        times=np.array(times),
    )


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        ("total_return", [7, 7, 7, 8]),
        ("reward_to_go", [3, 4, 4, 8]),
        ("baseline", [2, 2, 1, 4]),
        ("q_value", [5, 5, 5, 5]),
        ("advantage", [4, 3, 2, 1]),
        ("td_residual", [1, 1.5, 1, 4]),
    ],
)
def test_psi_matches_manual_calculation(weight, expected):
    steps = create_trajectories(rewards=[1, 2, 4, 8], last=[0, 0, 1, 1])
    critic = CriticEstimates(*np.float32([[1, 2, 3, 4], [2, 3, 99, 99], [5, 5, 5, 5]]))
    assert list(compute_psi(weight, steps, critic, gamma=0.5, discount_time=False)) == expected


def test_td_target_bootstraps_after_truncation_but_not_termination():
    steps = create_trajectories(rewards=[1, 1], last=[1, 1], continuations=[1, 0])
    assert compute_td_targets(steps, np.float32([10, 10]), gamma=0.99) == pytest.approx([10.9, 1])


def test_gae_matches_manual_calculation():
    steps = create_trajectories(rewards=[1, 2, 4], last=[0, 1, 1], continuations=[1, 1, 0])
    critic = CriticEstimates(*np.float32([[1, 2, 3], [2, 8, 99], [0, 0, 0]]))  # δ is (1, 4, 1).
    assert list(compute_gae(steps, critic, gamma=0.5, gae_lambda=0.5)) == [2, 4, 1]


@pytest.mark.parametrize("weight", PSI_WEIGHTS)
@pytest.mark.parametrize(("gamma", "discount_time"), [(0.8, True), (1.0, False)])
def test_mean_of_estimator_equals_exact_gradient(weight, gamma, discount_time, rng):
    """Enumerates all trajectories of an MDP with three steps, two states and two actions."""
    logits = torch.tensor(rng.normal(size=(3, 2, 2)), requires_grad=True)  # [time, state, action]
    rewards = torch.tensor(rng.normal(size=(3, 2, 2)))  # [time, state, action]
    # Probabilities [time, state, action, next state].
    transitions = torch.tensor(rng.dirichlet([1, 1], size=(3, 2, 2)))
    values = {3: torch.zeros(2, dtype=torch.float64)}
    q_values = {}
    for t in (2, 1, 0):
        q_values[t] = rewards[t] + gamma * transitions[t] @ values[t + 1]
        values[t] = (logits[t].softmax(1) * q_values[t]).sum(1)
    (exact_gradient,) = torch.autograd.grad(values[0][0], logits)

    mean_gradient = torch.zeros_like(logits)
    masks = torch.ones(3, 2, dtype=torch.bool)
    for choices in itertools.product(range(2), repeat=6):
        states = (0, *choices[:3])
        actions = choices[3:]
        steps = create_trajectories(
            rewards=[rewards[t, states[t], actions[t]] for t in range(3)],
            last=[0, 0, 1],
            times=range(3),
        )
        exact_critic = CriticEstimates(
            np.array([values[t][states[t]].item() for t in range(3)]),
            np.array([values[t + 1][states[t + 1]].item() for t in range(3)]),
            np.array([q_values[t][states[t], actions[t]].item() for t in range(3)]),
        )
        psi = compute_psi(weight, steps, exact_critic, gamma, discount_time)
        policy = create_distribution(logits[range(3), states[:3]], masks)
        log_probs = policy.compute_log_prob(torch.tensor(actions))
        state_probabilities = transitions[range(3), states[:3], actions, states[1:]]
        probability = (log_probs.sum().exp() * state_probabilities.prod()).item()
        loss = compute_policy_gradient_loss(log_probs, torch.tensor(psi), trajectory_count=1)
        mean_gradient -= probability * torch.autograd.grad(loss, logits)[0]
    assert exact_gradient.abs().max() > 0.05
    assert torch.allclose(mean_gradient, exact_gradient, atol=1e-6)


POLICY_OUTPUTS = np.float32([[1.0, -2, -0.5, 0.3]])
SAMPLE_COUNT = 40_000


def test_gaussian_matches_torch_distribution_and_worker_samples(rng):
    outputs = torch.tensor(POLICY_OUTPUTS)
    actions = torch.tensor([[0.2, 0.4]])
    gaussian = create_distribution(outputs, torch.zeros(1, 0, dtype=torch.bool))
    normal = torch.distributions.Normal(outputs[:, :2], outputs[:, 2:].exp())
    assert torch.allclose(gaussian.compute_log_prob(actions), normal.log_prob(actions).sum())
    assert torch.allclose(gaussian.compute_entropy(), normal.entropy().sum())

    masks = np.zeros((SAMPLE_COUNT, 0), bool)
    samples = sample_policy(POLICY_OUTPUTS.repeat(SAMPLE_COUNT, axis=0), masks, rng)
    estimated_outputs = [*samples.mean(0), *np.log(samples.std(0))]
    assert estimated_outputs == pytest.approx(POLICY_OUTPUTS[0], abs=0.02)


def test_masked_categorical_matches_worker_samples(rng):
    masks = np.tile([False, True, True, True], (SAMPLE_COUNT, 1))
    categorical = create_distribution(torch.tensor(POLICY_OUTPUTS), torch.tensor(masks[:1]))
    probabilities = categorical.log_probabilities.exp()[0].numpy()
    assert probabilities[0] == 0
    samples = sample_policy(POLICY_OUTPUTS.repeat(SAMPLE_COUNT, axis=0), masks, rng)
    assert np.bincount(samples) / SAMPLE_COUNT == pytest.approx(probabilities, abs=0.01)


def test_expected_q_is_estimated_by_sampling_continuous_actions():
    config = compose_config("algorithm=actor_critic", "env=Pendulum-v1")
    networks = AgentNetworks(config.make_setup("learner"), ["q"])
    networks.q.forward = lambda inputs: inputs[..., -1:] ** 2  # E[a²] = 3² + 2²
    outputs = torch.tensor([[3, np.log(2)]], dtype=torch.float32).repeat(2000, 1)
    policy = create_distribution(outputs, torch.zeros(2000, 0))
    values = compute_expected_q(networks, torch.zeros(2000, 3), policy)
    assert values.mean() == pytest.approx(13, abs=0.3)


def test_ppo_clipped_loss_matches_manual_calculation():
    ratios = torch.tensor([1.5, 0.5, 1.5, 0.5])
    advantages = torch.tensor([1.0, 1, -1, -1])
    expected = -(1.2 + 0.5 - 1.5 - 0.8) / 4
    assert compute_clipped_loss(ratios, advantages, clip=0.2) == pytest.approx(expected)


def test_running_moments_equal_moments_of_all_batches(rng):
    data = torch.tensor(rng.normal(5, 3, (100, 2)), dtype=torch.float32)
    moments = RunningMoments(2)
    for batch in data.split([1, 30, 69]):
        moments.update_moments(batch)
    assert torch.allclose(moments.mean, data.mean(0))
    assert torch.allclose(moments.variance, data.var(0, correction=0))
