# @package _global_
# A one-week run on 19x19 Go, for a cluster with several GPUs.
defaults:
  - override /algorithm: gumbel_zero
  - override /env: go

env:
  size: 19

network:
  blocks: 10
  channels: 128
  head_units: 128

algorithm:
  search:
    simulations: 100
    considered_moves: 16
  play:
    # This is enough for 17 search threads beside each GPU.
    games: 1024
    game_seconds: 600
    random_opening_plies: 4
    fast_share: 0.7
    fast_beyond: 0.0
    fast_simulations: 24
  learn:
    batch_size: 512
    samples_per_step: 4.0
    learning_rate: {start: 0.001, end: 0.00005}
    average_decay: 0.999
    window:
      min_steps: 250000
      growth: 0.2
      max_steps: 2000000
      max_megabytes: 16384

stop:
  minutes: 10080

flow:
  broadcast_steps: 50000
  broadcast_seconds: 60

evaluation:
  every_steps: 2000000

checkpoints:
  every_seconds: 300
  history: 30
