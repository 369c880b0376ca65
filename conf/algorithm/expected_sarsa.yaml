# @package _global_
defaults:
  - /family/tabular
  - _self_
  - override /env: FrozenLake-v1
  - override /network: table

algorithm:
  rule: expected_sarsa
  epsilon: {start: 0.3, end: 0.01, until: 0.8}  # It learns the policy that it follows.
