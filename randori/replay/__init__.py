"""The Redis transport: experience to the learner, and weights to the workers."""
