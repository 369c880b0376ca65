# @package _global_
# The settings of the tabular algorithms: q_learning, sarsa and expected_sarsa.

algorithm:
  _target_: tabular
  # The discount factor.
  gamma: 0.995
  # The schedule of the step size.
  alpha: {start: 0.1, end: 0.0, hold: 0.0, until: 1.0, stepped: false}
  # The schedule of the probability of a random action.
  epsilon: {start: 0.5, end: 0.1, hold: 0.0, until: 1.0, stepped: false}
  # The number of environment instances in each worker.
  envs: 16
  # The number of instances grows to this, if the environment is stepped in compiled code.
  compiled_envs: 4096
  # The number of steps from each instance in a record.
  rollout_steps: 16

# One learner applies every update, so more workers rarely increase the throughput.
workers: 2

stop:
  # An environment that is stepped in Python reaches this limit first.
  minutes: 0.75
  # A compiled environment reaches this limit first.
  steps: 40000000

flow:
  max_lag: 32

evaluation:
  every_steps: 100000
  time_share: 0.1
  episodes: 100
