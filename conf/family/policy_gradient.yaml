# @package _global_
# The settings of reinforce and actor_critic.
defaults:
  - on_policy
  - _self_

algorithm:
  _target_: policy_gradient
  # The weight ψ of each log-probability's gradient: `total_return`, `reward_to_go`, `baseline`,
  # `q_value`, `advantage` or `td_residual`.
  weight: reward_to_go
  # Whether ψ is multiplied by γ^t, which makes the gradient of the discounted return unbiased.
  discount_time: false
  # Whether a record holds complete episodes. `total_return`, `reward_to_go` and `baseline` always
  # use complete episodes.
  whole_episodes: true
  # With complete episodes, a longer episode is split into segments of this many steps.
  horizon: 1000
  # The schedule of the policy's learning rate.
  learning_rate: {start: 0.002, end: 0.0, hold: 0.3, until: 1.0, stepped: false}
  # The schedule of the critic's learning rate. `total_return` and `reward_to_go` have no critic.
  critic_learning_rate: {start: 0.003, end: 0.001, hold: 0.3, until: 1.0, stepped: false}
  # The number of the critic's gradient steps on each batch.
  critic_steps: 4

stop:
  steps: 500000
