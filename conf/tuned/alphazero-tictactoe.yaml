defaults:
  - gumbel_zero-tictactoe
