# From the repository's root: randori train experiment=examples/monte_carlo.yaml
defaults:
  - override /algorithm: q_learning  # It provides the settings outside `algorithm`.
  - override /env: FrozenLake-v1

algorithm:
  _target_: examples/monte_carlo.py
  step_size: 0.02
  exploration: 0.2

env:
  kwargs: {is_slippery: false}

stop:
  steps: 20000

evaluation:
  every_steps: 2000
