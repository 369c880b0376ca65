# @package _global_
# The tabular algorithms on tic-tac-toe.

algorithm:
  gamma: 0.95
  alpha: {start: 0.3}
  epsilon: {start: 1.0, hold: 0.2}
stop:
  steps: 10000000
evaluation:
  simulations: 0
  opponent_simulations: 100
