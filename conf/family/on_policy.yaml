# @package _global_
# The settings that reinforce, actor_critic and ppo share.
defaults:
  - deep
  - _self_

algorithm:
  # The weight of the entropy bonus.
  entropy_weight: 0.0
  # The value to which that weight changes linearly over the run. If null, it stays constant.
  final_entropy_weight: null
  self_play:
    # The schedule of the weight of the log barrier, which keeps every legal move in play.
    barrier_weight: {start: 0.0, end: 0.0, hold: 0.0, until: 1.0, stepped: false}
    # The weight of the divergence from the magnet, a moving average of the policy.
    magnet_weight: 0.0
    # The number of updates over which the magnet averages.
    magnet_updates: 100
    # The fraction of the games in which a past snapshot plays all seats but one.
    pool_fraction: 0.0
    # The maximum number of snapshots in the pool.
    pool_size: 16
    # The number of updates between two snapshots.
    snapshot_updates: 100
