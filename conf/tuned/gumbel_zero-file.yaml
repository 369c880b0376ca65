# @package _global_
# Self-play on a user-defined or OpenSpiel game. conf/game_defaults.py derives further settings from
# a probe of the game.

auto:
  games: 64

algorithm:
  play:
    random_opening_share: 0.5
  learn:
    window:
      growth: 0.15

evaluation:
  opponent_simulations: 100
