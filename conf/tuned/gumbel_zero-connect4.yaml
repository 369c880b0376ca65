# @package _global_
# Gumbel AlphaZero on Connect Four. Each error rate below is from one run of a minute or less on one
# core, with a short search. Differences under 0.3 points are noise.

auto:
  # 8 and 16 simulations gave the same errors.
  simulations: 12
  # 128 gave 3.5% errors, and 256 gave 3.8%.
  batch_size: 128
  learning_rate: 0.012
  core_minutes: 6
  steps: 1000000

network:
  head_channels: 32
  heads: pooled
  line_radius: 3

algorithm:
  search:
    # A temperature of 1.8 with a scale of 0.2 gave 3.0% errors, 2.5 with 0.1 gave 3.8%, and 1.5 with
    # 0.4 gave 3.4%.
    root_temperature: 1.8
    value_scale: 0.2
  play:
    random_opening_share: 0.9
    random_opening_plies: 24
    # 0.15 gave 4.3% errors, and 1 gave 4.6%.
    obvious_share: 0.15
  learn:
    # 0.9 gave 3.8% errors, and 0.7 gave 4.4%.
    value_lambda: 0.93
    window:
      growth: 0.25
