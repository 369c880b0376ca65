# @package stages.distill
# The supervised stage that learns from JSON Lines `records` before self-play: the policies and
# values in them, or else their moves and results.

# The stage's largest fraction of the run's budget.
share: 0.9
algorithm:
  _target_: distillation
  # The stage ends early once it has trained on this many times the positions in the records.
  max_epochs: 8
  # Later self-play games are stronger, so a game is sampled in proportion to its index to this
  # power. Other games are sampled uniformly.
  recency_exponent: 3.0
  # The mean number of positions in a record.
  record_steps: 1024
  learn:
    # The number of positions in a gradient step.
    batch_size: 256
    # The mean number of times that each position that a worker sends is sampled for training.
    samples_per_step: 1.0
    # `muon`, `adamw`, or `sgd` with momentum.
    optimiser: muon
    # The schedule of the learning rate.
    learning_rate: {start: 0.012, end: 0.0001, hold: 0.3, until: 1.0, stepped: false}
    # The optimiser's weight decay.
    weight_decay: 0.03
    # The weight of the value loss. The policy loss has weight 1.
    value_weight: 1.0
    # The weight of the loss on each cell's final owner, if the game and the network have one.
    ownership_weight: 2.0
    # The weight of the loss on the final score difference, with the same condition.
    lead_weight: 0.1
    # The λ of the value target: 1 uses the game's result, and 0 uses the recorded value.
    value_lambda: 0.8
    # The decay of the exponential moving average of the weights.
    average_decay: 0.95
    window:
      # The window mixes the positions of different games. It holds the newest `min_steps`.
      min_steps: 20000
      # The fraction of all positions so far that is added to the window's size.
      growth: 0.0
      # The maximum size of the window, in positions.
      max_steps: 20000
      # The maximum size of the window, in memory.
      max_megabytes: 256
learner_share: 1.0
flow:
  broadcast_seconds: 10
  max_lag: null
evaluation:
  every_steps: 500000
  player: latest
  gate:
    games: 0
