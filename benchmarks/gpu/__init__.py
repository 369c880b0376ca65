"""Checks and measures the GPU path. See __main__.py."""
