# @package _global_
# Deep Q-learning with n-step returns.
defaults:
  - /family/deep
  - _self_
  - override /env: gymnasium
  - override /network: mlp

algorithm:
  _target_: dqn
  rollout_steps: 16
  # The schedule of the learning rate.
  learning_rate: {start: 0.001, end: 0.0001, hold: 0.3, until: 1.0, stepped: false}
  # The schedule of the probability of a random action.
  epsilon: {start: 1.0, end: 0.03, hold: 0.0, until: 0.2, stepped: false}
  # The number of rewards in a target before it bootstraps.
  n_step: 5
  # The number of transitions in a gradient step.
  batch_size: 128
  # The mean number of times that each transition is sampled for training.
  samples_per_step: 12
  # The number of updates between two copies to the target network.
  target_updates: 100
  # The number of steps before the first update.
  warmup_steps: 1000
  # The maximum size of the replay window, in transitions.
  window_steps: 100000
  # The maximum size of the replay window, in memory.
  window_megabytes: 1024

network:
  activation: relu

# The learner is the bottleneck, so one worker is enough.
workers: 1

stop:
  steps: 120000

flow:
  records_ahead: 2
