# A multilayer perceptron, for Gymnasium environments.

_target_: mlp
# The number of hidden layers.
layers: 2
# The number of units in each hidden layer.
units: 64
# `tanh` or `relu`.
activation: tanh
