# Encoders with the convolutions of Mnih et al. (2015), for images of at least 36 by 36 pixels.
defaults:
  - encoders
  - _self_

channels: 32
image_units: 512
units: 256
activation: relu
