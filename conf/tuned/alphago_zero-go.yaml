# @package _global_
# AlphaGo Zero on Go, with the paper's input planes and a fixed komi.

env:
  planes: history
  komi_spread: 0.0

evaluation:
  episodes: 16
  simulations: 16
