"""What every other package builds on: arrays, errors, JIT compilation, settings and user code."""
