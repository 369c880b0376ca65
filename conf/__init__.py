"""Hydra's config groups, and the code that composes them."""
