# @package _global_
# A 30-minute run on Connect Four, which is long enough to benefit from a larger search. Its network
# follows the budget, and grows during the run.
defaults:
  - override /algorithm: gumbel_zero
  - override /env: connect4

auto:
  simulations: 24
  early_steps: 500000
  broadcast_seconds: 5

algorithm:
  learn:
    average_decay: 0.98

stop:
  minutes: 30
