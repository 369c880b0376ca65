# Othello.

_target_: othello
