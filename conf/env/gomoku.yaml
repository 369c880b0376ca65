# Gomoku.

_target_: gomoku
# The side length of the board.
size: 15
# The number of stones in a row that wins.
line: 5
