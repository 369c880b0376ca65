# @package _global_
defaults:
  - gumbel_zero-file
