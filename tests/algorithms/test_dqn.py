"""The targets of DQN."""

import numpy as np
import torch

from randori.algorithms.dqn.trainer import compute_double_q_values, compute_n_step_returns
from tests.algorithms.test_policy_gradients import create_trajectories


def test_n_step_returns_stop_at_end_of_trajectory():
    steps = create_trajectories(
        rewards=[1, 2, 4, 8, 16], last=[0, 0, 1, 0, 1], continuations=[1, 1, 0, 1, 1]
    )
    targets = compute_n_step_returns(steps, n=2, gamma=0.5)
    assert np.array_equal(targets.returns, [2, 4, 4, 16, 16])
    assert np.array_equal(targets.last_indices, [1, 2, 2, 4, 4])
    assert np.array_equal(targets.discounts, [0.25, 0, 0, 0.25, 0.5])


def test_double_q_selects_with_online_network_and_evaluates_with_target_network():
    online_q = torch.tensor([[9.0, 2, 1]])
    target_q = torch.tensor([[7.0, 3, 5]])
    masks = torch.tensor([[False, True, True]])
    assert compute_double_q_values(online_q, target_q, masks, component_sizes=[3]) == 3


def test_double_q_sums_the_maximum_of_each_component():
    online_q = torch.tensor([[1.0, 2, 9, 4, 3]])
    target_q = torch.tensor([[10.0, 20, 300, 400, 500]])
    masks = torch.tensor([[True, True, False, True, True]])
    assert compute_double_q_values(online_q, target_q, masks, component_sizes=[2, 3]) == 420
