# @package _global_
# Gumbel AlphaZero on Gomoku. Othello's settings extend these.

auto:
  games: 64
  batch_size: 128
  learning_rate: 0.004
  broadcast_seconds: 3
  blocks: 4
  core_minutes: 30
  steps: 1500000

network:
  head_channels: 32
  heads: spatial
  global_pooling: true

algorithm:
  search:
    root_temperature: 1.2
  play:
    random_opening_share: 0.5
    random_opening_plies: 6
    random_move_chance: 0.01
  learn:
    value_lambda: 0.9
    window:
      growth: 0.15
      max_megabytes: 2048

stop:
  minutes: 15

flow:
  broadcast_steps: 3000

evaluation:
  episodes: 16
  simulations: 16
  opponent_simulations: 100
