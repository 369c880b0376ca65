"""Learning from self-play with search: AlphaZero and Gumbel AlphaZero."""
