# @package _global_
# AlphaZero on Othello.
defaults:
  - gumbel_zero-othello
  - _self_

auto:
  # Visit counts need more simulations than Gumbel's policy targets do.
  simulations: 64
