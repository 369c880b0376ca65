"""The driver, and the Ray and Redis processes that it starts."""
