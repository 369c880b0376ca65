# @package _global_
# Gumbel AlphaZero on Othello, with a smaller search and a longer value target, as on Go.
defaults:
  - gumbel_zero-gomoku
  - _self_

auto:
  simulations: 16

algorithm:
  search:
    considered_moves: 8
  learn:
    samples_per_step: 1.5
    value_lambda: 0.96
    ownership_weight: 1.0
    lead_weight: 0.1

evaluation:
  opponent_simulations: 500
