"""The learner: reads experience, trains, and broadcasts weights."""
