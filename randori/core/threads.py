"""The process's thread pool, for compiled kernels and inference that release the GIL."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

MAX_THREAD_COUNT = 1024  # Threads start on demand. Each caller limits its own parallelism.


@cache
def get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREAD_COUNT, thread_name_prefix="randori")


def map_in_threads[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Calls `function` on all `items` at once, the first on the calling thread.

    Every call has ended when this returns or raises.
    """
    futures = [get_executor().submit(function, item) for item in items[1:]]
    try:
        first_result = function(items[0])
    finally:
        wait(futures)
    return [first_result, *(future.result() for future in futures)]
