# @package _global_
# Policy-gradient self-play on a game whose observation and actions take over 16 KB for each step.
defaults:
  - game
  - _self_

algorithm:
  envs: 8

evaluation:
  episodes: 16
