# @package _global_
# Gumbel AlphaZero on Connect Four, on a machine with a GPU.

network:
  blocks: 5
  channels: 64
  head_units: 128

algorithm:
  search:
    simulations: 32
  play:
    games: 4096
    record_steps: 8192
  learn:
    batch_size: 1024
    samples_per_step: 2.0
    average_decay: 0.98
    window:
      min_steps: 100000

flow:
  broadcast_steps: 20000
  broadcast_seconds: 0.5

evaluation:
  every_steps: 1000000
  episodes: 64
