# @package _global_
# Example 6.6 of Sutton and Barto (2018). Compare `algorithm=q_learning`, `sarsa` and
# `expected_sarsa` under these settings.
defaults:
  - override /algorithm: q_learning
  - override /env: CliffWalking-v1

algorithm:
  gamma: 1.0
  epsilon: {start: 0.1, end: 0.1}
  alpha: {start: 0.5, end: 0.01}
  envs: 1
  compiled_envs: 1
  rollout_steps: 1

# With one worker and one pending record, each step is learned from before the next is taken.
workers: 1
flow:
  records_ahead: 1
  max_lag: 32

stop:
  minutes: null
  # This is about 500 episodes, as in the book.
  steps: 12000

evaluation:
  every_steps: 1000
