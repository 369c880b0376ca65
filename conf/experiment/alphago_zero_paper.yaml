# @package _global_
# The 20-block run of Silver et al. (2017). It requires a cluster with many GPUs.
defaults:
  - override /algorithm: alphago_zero
  - override /env: go

env:
  size: 19
  komi: 7.5

network:
  blocks: 19
  channels: 256
  head_units: 256

algorithm:
  search:
    simulations: 1600
    dirichlet_alpha: 0.03
    proofs: false
    cache_megabytes: 0
  play:
    games: 64
    record_steps: 512
    # A game takes about 400,000 evaluations.
    game_seconds: 3600
    precision: float32
    temperature_plies: 30
  learn:
    batch_size: 2048
    # The paper trains on 700,000 batches from 4.9 million games of about 250 moves.
    samples_per_step: 1.2
    # The rate decreases tenfold after 400,000 batches, and again after 600,000.
    learning_rate: {start: 0.01, end: 0.0001, hold: 0.571, until: 0.857}
    window:
      min_steps: 125000000
      growth: 0.0
      max_steps: 125000000
      max_megabytes: 16384

stop:
  minutes: null
  steps: 1200000000

checkpoints:
  every_seconds: 600

evaluation:
  # This interval corresponds to 1,000 batches.
  every_steps: 1700000
  gate:
    games: 400
    simulations: 1600
