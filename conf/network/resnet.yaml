# A residual network with policy and value heads, for board games.

_target_: resnet
# The number of residual blocks. `auto` grows with the budget, from `auto.blocks`.
blocks: auto
# The number of channels in each block. `auto` grows with the budget, from `auto.channels`.
channels: auto
# The number of channels of the 1x1 convolution that feeds both heads.
head_channels: 8
# The number of units in the value head's hidden layer.
head_units: 64
# `dense`; `pooled`, whose value reads the mean over the cells; `spatial`, for games whose moves are
# cells; or `alphago_zero`, as in that paper.
heads: dense
# Whether every second block has global pooling.
global_pooling: false
# If positive, the first layer learns patterns along the rows, columns and diagonals, up to this many
# cells from each cell. At 0, it is a 3x3 convolution.
line_radius: 0
