# @package _global_
# A Gymnasium network that has convolutions or many weights, or is user-defined. Its learner uses a
# GPU if there is one.

device: auto
