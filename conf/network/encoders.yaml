# An encoder for each part of a Gymnasium observation: convolutions for an image, and a dense layer
# for anything else.

_target_: encoders
# The number of channels in an image's first convolution. Later ones have twice as many.
channels: 16
# The number of units in the dense layer that follows an image's convolutions.
image_units: 128
# The number of hidden layers over the features of all parts.
layers: 1
# The number of units in each hidden layer, and in the encoder of a part that is not an image.
units: 64
# `tanh` or `relu`. An image's encoder always uses `relu`.
activation: tanh
