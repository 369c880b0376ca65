"""Neural networks on Gymnasium environments: the policy gradients, PPO and DQN."""
