"""PyTorch's idle threads must sleep, whichever of PyTorch and Randori is imported first."""

import os
import subprocess
import sys

import pytest

from randori.core.hardware import count_allowed_cores

# Prints the CPU seconds that OpenMP's second thread uses between 100 small parallel operations.
SCRIPT = """
{imports}
import contextlib, time
with contextlib.suppress(randori.RandoriError):
    randori.train(no_such_setting=1)
torch.set_num_threads(2)
values = torch.zeros(100_000)
time.sleep(0.5)
start = time.process_time() - time.thread_time()
for _ in range(100):
    values += 1
    time.sleep(0.005)
print(time.process_time() - time.thread_time() - start)
"""


def measure_idle_cpu_seconds(imports, **variables):
    environment = {key: value for key, value in os.environ.items() if "OMP_" not in key}
    command = [sys.executable, "-c", SCRIPT.format(imports=imports)]
    return float(subprocess.check_output(command, env=environment | variables))


@pytest.mark.skipif(
    sys.platform != "linux" or count_allowed_cores() < 2, reason="needs Linux, 2 cores"
)
def test_idle_threads_do_not_spin_unless_user_sets_spin_count():
    spinning_seconds = measure_idle_cpu_seconds("import randori, torch", GOMP_SPINCOUNT="300000")
    for imports in ("import randori, torch", "import torch, randori"):
        assert measure_idle_cpu_seconds(imports) < spinning_seconds / 10, imports
