"""Workers, which generate experience, and the evaluator, which measures the strength of weights."""
