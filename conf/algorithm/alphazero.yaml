# @package _global_
# AlphaZero (Silver et al., 2018): PUCT with Dirichlet noise, and visit counts as policy targets.
defaults:
  - /family/zero
  - _self_

auto:
  simulations: 64

algorithm:
  search:
    rule: puct
    root_temperature: 1.2
    dirichlet_weight: 0.25
  play:
    temperature: 1.0
    temperature_plies: 10
    random_move_chance: 0.0
