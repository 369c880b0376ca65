# @package _global_
# Policy-gradient self-play on a game.

algorithm:
  gamma: 1.0
  envs: 64
  self_play:
    barrier_weight: {start: 0.2, end: 0.005, until: 0.8}

stop:
  minutes: 10
  steps: null

evaluation:
  time_share: 0.05
  episodes: 128
  opponent: random
  player: latest
