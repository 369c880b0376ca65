# @package _global_
# AlphaGo (Silver et al., 2016), scaled to a small machine. It requires `records`. Each stage is a
# run of its own, whose settings replace the defaults of the whole run.
defaults:
  - /stage/sl
  - _self_
  - override /env: go

network:
  blocks: 4
  head_channels: 32
  heads: spatial
  global_pooling: true

algorithm:
  _target_: alphago
  # The number of simulations per move of the assembled player.
  simulations: 800
  # The constant η in the selection rule argmax Q(a) + η π(a) / (1 + N(a)).
  exploration: 1.5
  # Whether η is multiplied by the square root of the parent's visit count.
  scales_exploration: true
  # The weight λ in a leaf's value (1 − λ) v + λ z, where z is a rollout's result. At 50
  # simulations, the value network alone (0) is stronger than the paper's 0.5.
  rollout_weight: 0.5
  # The stage whose policy gives the priors: `sl` or `rl`.
  priors: sl
  # The prior probability of a pass.
  pass_prior: 0.002

stages:
  sl:
    share: 0.26
  rollout:
    # The stage's fraction of the run's budget.
    share: 0.02
    algorithm:
      _target_: alphago_rollout
      # The schedule of the learning rate.
      learning_rate: {start: 0.05, end: 0.0, hold: 0.3, until: 1.0, stepped: false}
    flow:
      records_ahead: 4
      broadcast_seconds: 10
    evaluation:
      every_steps: 2000000
    checkpoints:
      history: 0
  rl:
    # The stage's fraction of the run's budget.
    share: 0.55
    algorithm:
      _target_: alphago_rl
      # The number of games in an update.
      games: 48
      # The number of moves that an update samples from those games.
      batch_size: 768
      # `muon`, `adamw`, or `sgd` with momentum.
      optimiser: muon
      # The schedule of the learning rate.
      learning_rate: {start: 0.00015, end: 0.0, hold: 0.2, until: 1.0, stepped: false}
      # The optimiser's weight decay.
      weight_decay: 0.0
      # The decay of the exponential moving average of the weights.
      average_decay: 0.0
      # The weight of the loss that trains the value head as the baseline. 0 disables the baseline.
      baseline_weight: 2.0
      # The sampling temperature of both players. At 1, training mostly sharpens the policy without
      # changing its preferred moves.
      temperature: 0.6
      # The maximum number of random moves at the start of a game.
      random_plies: 3
      # The number of updates between two additions to the opponent pool.
      snapshot_updates: 100
      # The maximum number of opponents in the pool.
      pool_size: 24
      # The number of validation games against the `sl` policy.
      exam_games: 600
    flow:
      broadcast_steps: 20000
      max_lag: 24
    evaluation:
      every_steps: 500000
    checkpoints:
      history: 4
  value:
    # The stage's fraction of the run's budget.
    share: 0.17
    algorithm:
      _target_: alphago_value
      # The number of concurrent games in each worker.
      games: 128
      # The number of training positions from each game. The paper takes 1, from 30 million games.
      positions_per_game: 10
      # The mean number of times that each position is sampled for training.
      samples_per_step: 2.0
      # The size of the replay window, in positions.
      window_steps: 300000
      # The number of positions in a gradient step.
      batch_size: 128
      # `muon`, `adamw`, or `sgd` with momentum.
      optimiser: muon
      # The schedule of the learning rate.
      learning_rate: {start: 0.001, end: 0.0, hold: 0.2, until: 1.0, stepped: false}
      # The optimiser's weight decay.
      weight_decay: 0.03
      # The decay of the exponential moving average of the weights.
      average_decay: 0.99
      # The number of held-out games on which the error is measured.
      exam_games: 1000
    flow:
      broadcast_seconds: 10
    evaluation:
      every_steps: 100000

stop:
  minutes: 58

evaluation:
  simulations: 100
