# @package _global_
# Gumbel AlphaZero on Gomoku, on a machine with a GPU, uses the sizes that Go does.
defaults:
  - gumbel_zero-go
