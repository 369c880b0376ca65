# @package _global_
# AlphaGo on Go, with the paper's input planes and a fixed komi.

env:
  planes: alphago
  komi_spread: 0.0
