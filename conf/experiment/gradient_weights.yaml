# @package _global_
# A comparison of the six values of `algorithm.weight`, with all other settings equal.
defaults:
  - override /algorithm: reinforce
  - override /env: gymnasium

algorithm:
  envs: 1
  whole_episodes: true
  learning_rate: {start: 0.0005, end: 0.0, hold: 0.5}
  critic_steps: 8

# Two of the six weights have no critic.
allow_unused: [algorithm.critic_steps]

# With one worker and one pending record, each episode is learned from before the next is played.
workers: 1
flow:
  records_ahead: 1
  max_lag: 0

stop:
  steps: 100000
