# @package _global_
# Self-play on tic-tac-toe.

network:
  blocks: 1
algorithm:
  play:
    random_opening_plies: 6
stop:
  minutes: null
  steps: 200000
evaluation:
  opponent_simulations: 100
