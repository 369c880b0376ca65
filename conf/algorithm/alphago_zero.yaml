# @package _global_
# AlphaGo Zero (Silver et al., 2017), scaled to a small machine. `experiment=alphago_zero_paper` has
# the paper's values.
defaults:
  - /family/zero
  - _self_

auto:
  # A run on 7x7 Go did not improve with 24 simulations, and did with 48.
  simulations: 48
  games: 64
  batch_size: 128
  learning_rate: 0.02
  final_learning_rate: 0.0002

network:
  heads: alphago_zero

algorithm:
  search:
    rule: puct
    first_play_penalty: null
    root_temperature: 1.0
    dirichlet_weight: 0.25
    skip_forced: false
  play:
    random_opening_share: 0.0
    random_move_chance: 0.0
    temperature: 1.0
    temperature_plies: 10
    resign: true
  learn:
    optimiser: sgd
    learning_rate: {hold: 0.7, until: 0.95, stepped: true}
    weight_decay: 0.0001
    value_lambda: 1.0
    average_decay: 0.0

stop:
  minutes: 5

evaluation:
  every_steps: 25000
  player: best
  opponent_simulations: 100
  gate:
    games: 60
    simulations: 16
