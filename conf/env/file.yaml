# The base of `env=FILE.py`, whose class replaces this placeholder. The class's constructor
# parameters become settings, as in `env.size=3`.

_target_: tictactoe
