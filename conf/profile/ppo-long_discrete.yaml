# @package _global_
# PPO with discrete actions and a time limit above 500 steps, where rewards can be long delayed.

algorithm:
  gamma: 0.999
  envs: 16
  rollout_steps: 128
  learning_rate: {start: 0.001}
  gae_lambda: 0.98
  entropy_weight: 0.01

stop:
  steps: 1000000

evaluation:
  every_steps: 50000
