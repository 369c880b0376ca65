# @package _global_
# Tabular Q-learning.
defaults:
  - /family/tabular
  - _self_
  - override /env: FrozenLake-v1
  - override /network: table

algorithm:
  # The update rule: `q_learning`, `sarsa` or `expected_sarsa`.
  rule: q_learning

flow:
  # Q-learning is off-policy, so it can learn from records of any age.
  max_lag: null
