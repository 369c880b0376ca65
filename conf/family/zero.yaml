# @package _global_
# The settings of the self-play algorithms: gumbel_zero, alphazero and alphago_zero.

algorithm:
  _target_: zero
  search:
    # The number of simulations per move. `auto` spends the time that workers would wait for the
    # learner on deeper searches.
    simulations: auto
    # The action selection at the root: `gumbel` or `puct`. Both use PUCT below the root.
    rule: gumbel
    # The exploration constant c of PUCT.
    exploration: 1.5
    # Whether the exploration term is multiplied by the square root of the parent's visit count.
    scales_exploration: true
    # The value of an unvisited move is its parent's mean value minus this. If null, it is the
    # middle of the range of values.
    first_play_penalty: 0.1
    # The temperature that divides the prior logits at the root.
    root_temperature: 1.5
    # The concentration of the root's Dirichlet noise, under `puct`. If null, it is 10.9 divided by
    # the number of legal moves at the root.
    dirichlet_alpha: null
    # The weight of the Dirichlet noise in the root's priors, under `puct`.
    dirichlet_weight: 0.0
    # The number of moves in the first round of sequential halving, under `gumbel`.
    considered_moves: 16
    # The constant c in the policy target softmax(logits + c (50 + max N) Q), under `gumbel`.
    value_scale: 0.1
    # The weight of a random playout's result in a leaf's value. The network's value has the rest.
    playout_weight: 0.0
    # Under `puct`, the played move has the highest lower bound Q − confidence_scale / √N. At 0, it
    # has the most visits.
    confidence_scale: 0.0
    # The most that a leaf's value gains from a larger lead than the root's. It needs `lead_weight`.
    lead_utility: 0.0
    # Whether the search backs up proven wins, draws and losses.
    proofs: true
    # Whether the subtree of the played move is retained for the next search.
    reuse_subtree: true
    # Whether a forced move is played without simulations.
    skip_forced: true
    # The size of each worker's cache of network evaluations. 0 disables the cache.
    cache_megabytes: 32
  play:
    # The maximum number of concurrent games in each worker. `auto` lowers it for many workers,
    # whose games would otherwise be played with old weights.
    games: auto
    # A worker reduces its concurrent games if one game would otherwise take longer than this.
    game_seconds: 180
    # The minimum number of positions in a record. `auto` follows the number of workers and the
    # length of the run.
    record_steps: auto
    # The precision of inference on the CPU: `int8` or `float32`. `auto` selects int8 if the CPU has
    # instructions for it.
    precision: auto
    # The fraction of games that start with random moves.
    random_opening_share: 0.7
    # The maximum length of a random opening. The minimum is one ply.
    random_opening_plies: 12
    # The probability of a random move after the opening, before `random_move_decay` is applied.
    random_move_chance: 0.05
    # The factor by which that probability decreases with each ply.
    random_move_decay: 0.9
    # The temperature at which early moves are sampled from the search policy. 0 plays the best move.
    temperature: 0.0
    # The number of plies to which `temperature` applies.
    temperature_plies: 0
    # The fraction of moves that get a fast search and produce no training position.
    fast_share: 0.0
    # A fast search is allowed only if the previous search's absolute value is at least this.
    fast_beyond: 0.0
    # The number of simulations in a fast search.
    fast_simulations: 8
    # The fraction that is retained for training, of positions that have one non-losing move or that
    # end within two plies.
    obvious_share: 1.0
    # Whether a player resigns when its value falls below a threshold, which the learner tunes.
    resign: false
    # The fraction of games in which resignation is disabled, in order to tune the threshold.
    played_out_share: 0.1
    # The largest acceptable fraction of resignations in games that would not have been lost.
    max_wrong_resignations: 0.05
  learn:
    # The number of positions in a gradient step, over all learners. `auto` grows with `learners`.
    batch_size: auto
    # The mean number of times that each position is sampled for training.
    samples_per_step: 2.0
    # `muon`, `adamw`, or `sgd` with momentum.
    optimiser: muon
    # The schedule of the learning rate. `auto` grows with an `auto` batch size.
    learning_rate: {start: auto, end: auto, hold: 0.5, until: 1.0, stepped: false}
    # The optimiser's weight decay.
    weight_decay: 0.03
    # The weight of the value loss. The policy loss has weight 1.
    value_weight: 1.0
    # The weight of the loss on each cell's final owner. It needs Go or Othello, and spatial heads.
    ownership_weight: 0.0
    # The weight of the loss on the final score difference, with the same requirements.
    lead_weight: 0.0
    # The λ of the value target: 1 uses the game's result, and 0 uses the search's value.
    value_lambda: 0.8
    # The decay of the exponential moving average of the weights, which the workers play.
    average_decay: 0.95
    window:
      # The replay window holds the newest `min_steps + growth * steps` positions.
      min_steps: 10000
      # The fraction of all positions so far that is added to the window's size.
      growth: 0.3
      # The maximum size of the window, in positions.
      max_steps: 4000000
      # The maximum size of the window, in memory.
      max_megabytes: 1024

stop:
  minutes: 3

flow:
  broadcast_steps: 5000
  # `auto` is shorter for many workers, and grows with the length of the run.
  broadcast_seconds: auto

evaluation:
  every_steps: 50000
