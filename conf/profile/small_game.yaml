# @package _global_
# Policy-gradient self-play on a game whose tree can be enumerated, so that steps are cheap.
defaults:
  - game
  - _self_

algorithm:
  envs: 1024
  learning_rate: {start: 0.002, hold: 0.2}
  self_play:
    barrier_weight: {start: 0.1, end: 0.025, until: 1.0}
    magnet_weight: 0.2
    magnet_updates: 200

stop:
  minutes: 3

evaluation:
  every_steps: 100000
