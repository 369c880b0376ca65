# Connect Four.

_target_: connect4
# The input planes: `stones`, which encodes no knowledge of the game; `threats`; or `lines`, which
# adds eight more to those. With the default network, `stones` gave 1.6% errors and `lines` 1.9%.
planes: stones
