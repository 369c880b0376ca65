"""Limits how long PyTorch's OpenMP threads spin while they wait for each other.

By default a waiting thread spins for milliseconds. On a busy machine it holds the core that the
thread it waits for needs, and training becomes more than ten times slower.
"""

import ctypes
import os
import sys
import threading

# OMP_WAIT_POLICY=PASSIVE would cost an idle machine a third of its speed, since threads would sleep
# between consecutive operations. `python -m benchmarks.contention` measures the trade-off.
_SPIN_LIMITS = {
    "GOMP_SPINCOUNT": "1000",  # Iterations, for GNU OpenMP on Linux. Its default is 300,000.
    "KMP_BLOCKTIME": "0",  # Milliseconds, for LLVM OpenMP on macOS. Its default is 200.
}
_GNU_OPENMP_LIBRARY = "libgomp.so.1"

_is_runtime_loaded_without_limit = False


def limit_spin_waiting() -> None:
    """Set the limits, unless the user has. OpenMP reads them once, when PyTorch is imported."""
    global _is_runtime_loaded_without_limit
    if "OMP_WAIT_POLICY" in os.environ:
        return
    _is_runtime_loaded_without_limit = "torch" in sys.modules and "GOMP_SPINCOUNT" not in os.environ
    for name, value in _SPIN_LIMITS.items():
        os.environ.setdefault(name, value)


def throttle_loaded_runtime() -> None:
    """Limit spinning in a process that imported PyTorch before `limit_spin_waiting` ran.

    GNU OpenMP spins only 100 times while it manages more threads than there are CPUs (see
    GOMP_SPINCOUNT in its manual). So this creates a team of that size, which then sleeps forever.
    """
    global _is_runtime_loaded_without_limit
    if not _is_runtime_loaded_without_limit:
        return
    _is_runtime_loaded_without_limit = False
    try:
        runtime = ctypes.CDLL(_GNU_OPENMP_LIBRARY, os.RTLD_NOLOAD)
    except OSError:  # PyTorch uses another runtime, as on macOS.
        return

    def hold_idle_team() -> None:
        no_op = runtime.omp_get_thread_num
        runtime.GOMP_parallel(no_op, None, runtime.omp_get_num_procs() + 1, 0)
        threading.Event().wait()  # A team is freed when the thread that created it exits.

    threading.Thread(target=hold_idle_team, name="idle-openmp-team", daemon=True).start()
