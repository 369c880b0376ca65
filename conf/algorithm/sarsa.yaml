# @package _global_
# Tabular SARSA.
defaults:
  - /family/tabular
  - _self_
  - override /env: FrozenLake-v1
  - override /network: table

algorithm:
  rule: sarsa
  # An on-policy rule learns the values of the exploring policy, so ε must end near 0.
  epsilon: {start: 0.3, end: 0.01, until: 0.8}
