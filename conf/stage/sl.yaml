# @package stages.sl
# The supervised stage, which learns the moves in `records`. It is AlphaGo's first stage, and the
# warm start of the self-play algorithms.

# The stage's fraction of the run's budget.
share: 0.15
algorithm:
  _target_: alphago_sl
  # The number of positions in a gradient step.
  batch_size: 128
  # The number of batches that a worker sends in one record.
  batches_per_record: 8
  # `muon`, `adamw`, or `sgd` with momentum.
  optimiser: muon
  # The schedule of the learning rate.
  learning_rate: {start: 0.004, end: 0.0, hold: 0.3, until: 1.0, stepped: false}
  # The optimiser's weight decay.
  weight_decay: 0.05
  # The decay of the exponential moving average of the weights.
  average_decay: 0.99
  # The weight of the loss on the games' results. A larger weight overfits the training games.
  value_weight: 0.25
learner_share: 1.0
flow:
  records_ahead: 2
  broadcast_steps: 0
  broadcast_seconds: 10
  max_lag: null
evaluation:
  every_steps: 500000
  player: latest
  gate:
    games: 0
