# The base of `env=openspiel:NAME`.

_target_: openspiel
# The name of the game in OpenSpiel.
id: tic_tac_toe
# The game's parameters, as in `env.kwargs.rows=6`.
kwargs: {}
# The number of moves at which a game ends unfinished. As many chance outcomes are allowed besides.
move_cap: 512
# `board` arranges the observation in the shape of the game's board. `tensor` takes the last two
# dimensions of OpenSpiel's tensor as the rows and columns.
planes: board
# If true, a two-player zero-sum game of perfect information counts only who wins.
ignore_margin: false
