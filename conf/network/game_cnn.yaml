# The encoders of a policy gradient on a game whose planes have at least 5 by 5 cells.
defaults:
  - encoders
  - _self_

image_units: 64
activation: relu
