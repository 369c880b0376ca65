# @package _global_
# Gumbel AlphaZero (Danihelka et al., 2022), which uses the family's defaults unchanged.
defaults:
  - /family/zero
