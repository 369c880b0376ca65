# The perceptron of a policy gradient on a game without a board.
defaults:
  - mlp
  - _self_

units: 128
activation: relu
