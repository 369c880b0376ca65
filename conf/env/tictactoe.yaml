# Tic-tac-toe.

_target_: tictactoe
