# Go. `env=go9`, `env=go13`, `env=go19` and so on also set the size.

_target_: go
# The side length of the board.
size: 9
# The komi. If null, it is 7 up to 9x9 and 7.5 on larger boards.
komi: null
# The input planes: `tactical`; `basic`, which omits liberties, ko and ladders; `history`, as in
# AlphaGo Zero; or `alphago`, as in AlphaGo. On 7x7, `tactical` and `basic` were within noise.
planes: tactical
# The standard deviation of the komi in half of the training games. 0 keeps the komi fixed.
komi_spread: 5.0
