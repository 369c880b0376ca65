# @package _global_
# Gumbel AlphaZero on Go. Each Elo difference below is between two short runs on one core, at 16
# simulations. Two seeds can differ by 280 Elo.

auto:
  # On 9x9, a smaller search with a narrower network gained 180 Elo in the same training time.
  simulations: 16
  # Over the first 100,000 positions on 7x7, 8 simulations gained 44 Elo over 16.
  early_steps: 150000
  games: 64
  batch_size: 128
  learning_rate: 0.004
  broadcast_seconds: 3
  blocks: 6
  core_minutes: 120
  steps: 3000000

network:
  head_channels: 32
  heads: spatial
  # On 7x7, its effect was within noise (−65 Elo).
  global_pooling: true

algorithm:
  search:
    considered_moves: 6
    root_temperature: 1.2
    # One move rarely changes the value by much, so Q needs a larger scale. On 7x7, 0.4 gained
    # 134 Elo over 0.1.
    value_scale: 0.5
  play:
    random_opening_share: 0.5
    random_opening_plies: 6
    random_move_chance: 0.01
    fast_share: 0.8
    # On 7x7, fast searches in decided games gained 126 Elo; on half of all moves they lost 283.
    fast_beyond: 0.9
    fast_simulations: 4
  learn:
    samples_per_step: 1.25
    # Games are long, and the result must reach their openings. On 9x9, λ = 0.98 with a smaller
    # window gained 330 Elo over λ = 0.9.
    value_lambda: 0.97
    # On 7x7, the ownership and lead losses together gained 343 Elo.
    ownership_weight: 2.0
    lead_weight: 0.1
    window:
      growth: 0.15
      max_megabytes: 2048

stop:
  minutes: 60

flow:
  broadcast_steps: 3000

evaluation:
  episodes: 16
  simulations: 16
  opponent_simulations: 100
