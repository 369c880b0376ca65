"""Go: the board, the rules, ladders, input planes and scoring."""
