"""Networks, defined once in PyTorch, and the faster forms derived from them."""
