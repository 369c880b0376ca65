# @package _global_
# AlphaZero on Go.
defaults:
  - gumbel_zero-go
  - _self_

auto:
  # Visit counts need more simulations than Gumbel's policy targets do.
  simulations: 24
