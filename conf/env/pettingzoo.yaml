# The base of `env=pettingzoo:MODULE`.

_target_: pettingzoo
# One of PettingZoo's environments, or a module that defines `env` or `parallel_env`.
id: tictactoe_v3
# Keyword arguments for the environment, as in `env.kwargs.max_cycles=5`.
kwargs: {}
# The number of moves at which a game ends with the scores so far.
move_cap: 1000
