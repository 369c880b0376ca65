# The settings that every run has. Later entries of the defaults list override earlier ones.
defaults:
  - _self_
  - env: connect4
  - network: resnet
  - algorithm: gumbel_zero
  - stage: null  # compose.py selects stage/sl.yaml when `records` is given.
  - optional tuned: ${algorithm}-${env}
  - profile: null  # profiles.py selects a file from the properties of an environment or a game.
  - gpu: null  # compose.py selects a file when the run has a local GPU.
  - experiment: null

# The seed from which every random number generator of the run is derived.
seed: 0
# The run directory. If null, the run creates a new directory under runs/.
run_dir: null
# A run directory or checkpoint that provides the initial weights.
init: null
# Comma-separated SGF files, directories or archives to learn from before self-play.
records: null
# Runs that precede the main run, by name. `algorithm=alphago` and `records` define them.
stages: {}
# A path or an fsspec URL that receives a copy of the run directory.
mirror: null
# `ray` runs each role as a Ray actor; `inline` runs all roles in one process, without Ray.
runtime: ray
# The number of workers. `auto` uses the cores that are available to the process.
workers: auto
# The number of processes that train a self-play algorithm data-parallel. `auto` uses one on a GPU,
# and otherwise up to eight.
learners: auto
# The fraction of its machines' cores that the learner may use.
learner_share: 0.5
# `auto` uses a GPU if there is one; `cpu` never does.
device: auto
# Settings that may be changed although the chosen algorithm ignores them. The run does not store
# this list.
allow_unused: []

stop:
  # The total active time. Giving `stop.minutes` or `stop.steps` replaces both default limits.
  minutes: null
  # The total number of environment steps, or of training positions in a board game.
  steps: null
  # The greedy return at which a Gymnasium run ends early.
  return: null

# A setting whose value is `auto` is scaled from its base value here, which suits a small machine.
auto:
  # The base value of `algorithm.search.simulations`, and its minimum after `early_steps`.
  simulations: 32
  # Until this many steps, the minimum is half of that, since a weak network gains more from many
  # games than from deep searches.
  early_steps: 0
  # The base value, and the maximum, of `algorithm.play.games`.
  games: 128
  # The base value of `algorithm.play.record_steps`.
  record_steps: 512
  # The base value, and the minimum, of `algorithm.learn.batch_size`.
  batch_size: 256
  # The value of `algorithm.learn.learning_rate.start` at the base batch size.
  learning_rate: 0.003
  # The value of `algorithm.learn.learning_rate.end` at the base batch size.
  final_learning_rate: 0.0001
  # The base value of `flow.broadcast_seconds`.
  broadcast_seconds: 1.5
  # The base value of `network.blocks`. A small budget gives down to half of it.
  blocks: 2
  # The base value, and the minimum, of `network.channels`. In a four-minute run on 9x9 Go, 32
  # channels with 10 simulations were 180 Elo stronger than 48 channels with 24.
  channels: 32
  # The cores times `stop.minutes` that the base network suits. Another budget gives another
  # size. If null, it does not.
  core_minutes: null
  # The `stop.steps` that the base network suits, in the same way.
  steps: null

flow:
  # A worker blocks while the learner has this many of its records left to process.
  records_ahead: 2
  # The minimum number of steps between two broadcasts of weights.
  broadcast_steps: 0
  # The minimum time between two broadcasts of weights.
  broadcast_seconds: 0
  # The learner drops records whose weights are more than this many updates old. If null, it keeps
  # all records.
  max_lag: null

evaluation:
  # The number of steps between two ratings.
  every_steps: 10000
  # The largest fraction of one core that ratings may use. An inline run that is limited only by
  # `stop.steps` ignores it, in order to be repeatable.
  time_share: 0.05
  # The number of episodes or games in one rating.
  episodes: 32
  # The simulations per move of the rated network, in a board game.
  simulations: 32
  # Its opponent: `FILE.py`, `FILE.py:Class`, `random`, `mcts:N` or `openspiel:BOT`. If null, it is
  # `mcts:N` with `opponent_simulations`.
  opponent: null
  # The simulations per move of the default opponent.
  opponent_simulations: 1000
  # The checkpoint that commands load from the run directory: `latest` or `best`.
  player: latest
  gate:
    # The number of games in which new weights must beat the workers' weights before they replace
    # them. 0 disables the gate.
    games: 0
    # The simulations per move in the gate's games.
    simulations: 32
    # The fraction of the points that the new weights must exceed.
    win_share: 0.55

checkpoints:
  # The time between two checkpoints.
  every_seconds: 30
  # The number of newest checkpoints to retain.
  recent: 3
  # The number of older checkpoints to retain, spaced evenly over the run.
  history: 12
  # Whether replay/ retains every self-play game, for `export --games`. If false, it retains
  # only the replay window.
  retain_all_games: false

ray:
  # `HOST:PORT` or `auto`, on a node of an existing cluster. If null, a Ray job uses its own cluster
  # and any other run starts a private Ray.
  address: null
  # Whether a private Ray serves its dashboard.
  dashboard: true
  # The fraction of a GPU that each worker reserves, which may be the learner's GPU. At 0, each GPU
  # has one worker if `algorithm.play.games` suffices for four search threads, and else four.
  worker_gpus: 0

redis:
  # The URL of an existing Redis server, whose password is read from RANDORI_REDIS_PASSWORD. If
  # null, the run starts its own server.
  url: null
  # A file that contains the password for `redis.url`.
  password_file: null
  # The port of the run's own server, for firewall rules. If null, any free port is used.
  port: null
