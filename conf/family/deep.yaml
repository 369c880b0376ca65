# @package _global_
# The settings of the deep algorithms that do not search: reinforce, actor_critic, ppo and dqn.

algorithm:
  # The discount factor.
  gamma: 0.99
  # The number of environment instances, or of games, in each worker.
  envs: 8
  # The number of steps from each instance in a record.
  rollout_steps: 32

# Two workers keep the learner busy, unless the environment is slow.
workers: 2
# A GPU is slower than the CPU for a small network. gpu/large_network.yaml overrides this.
device: cpu

flow:
  records_ahead: 1
  # Importance weights correct for lag, so records of any age are used.
  max_lag: null

evaluation:
  time_share: 0.15
  player: best
