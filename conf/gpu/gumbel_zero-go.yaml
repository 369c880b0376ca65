# @package _global_
# Gumbel AlphaZero on Go, on a machine with a GPU.

auto:
  # The host's cores say little about a GPU's budget, so the network keeps the size given here.
  core_minutes: null
  steps: null

network:
  channels: 128
  head_units: 128

algorithm:
  play:
    # Each game contributes one position to a batch. On 9x9 this is enough for 14 search threads.
    games: 3584
    record_steps: 4096
  learn:
    batch_size: 512
    samples_per_step: 2.0
    learning_rate: {start: 0.003}
    average_decay: 0.98
    window:
      min_steps: 100000
      max_megabytes: 4096

flow:
  broadcast_steps: 20000
  broadcast_seconds: 1

evaluation:
  every_steps: 1000000
  episodes: 64
