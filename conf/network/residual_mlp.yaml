# A fully connected network with policy and value heads, for games whose observation is not a board.

_target_: residual_mlp
# The number of residual blocks, each of which has two layers.
blocks: 1
# The number of units in each layer.
units: 128
# The number of bins into which each input is also divided, which helps where inputs are counts.
bins: 0
