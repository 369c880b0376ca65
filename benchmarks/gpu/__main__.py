"""Checks the GPU path against the CPU, and measures self-play, the learner and a short run.

    python -m benchmarks.gpu [--json] [--positions POSITIONS.tsv] [--parts PART...] [overrides]

The network is 6 blocks of 128 channels on 9x9 Go, and overrides change it. Each part runs in its
own process, so it survives another's failure. Without a GPU the parts run small, and self-play
feeds a simulated device; `analysis` measures CPU threads, and is a default part only then.
`--positions` adds a one-minute run of Connect Four, judged on them.
The part `peer` needs `pip install '.[peers]'`.
"""

import argparse
import json
import multiprocessing
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.gpu import parts
from randori.core.hardware import count_gpus

PARTS = {
    "outputs": parts.check_outputs,
    "self_play": parts.measure_self_play,
    "analysis": parts.measure_analysis,
    "learner": parts.measure_learner,
    "peer": parts.measure_peer,
    "go_strength": parts.measure_go_strength,
    "connect4_strength": parts.measure_connect4_strength,
}


def list_default_parts(options: argparse.Namespace) -> list[str]:
    is_skipped = {"analysis": count_gpus() > 0, "connect4_strength": not options.positions}
    return [name for name in PARTS if not is_skipped.get(name)]


def run_part(name: str, options: argparse.Namespace) -> parts.Metrics:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        try:
            return executor.submit(PARTS[name], options).result()
        except Exception as error:
            traceback.print_exc()
            return {"error": f"{type(error).__name__}: {error}"}


def format_value(value: float | str) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=PARTS)
    parser.add_argument("--positions", type=Path)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each timed round")
    options = parser.parse_args()
    if "connect4_strength" in (options.parts or ()) and not options.positions:
        parser.error("the part connect4_strength needs --positions")
    results = {}
    for name in options.parts or list_default_parts(options):
        start_time = time.monotonic()
        results[name] = run_part(name, options)
        results[name]["part_seconds"] = time.monotonic() - start_time
        for key, value in () if options.json else results[name].items():
            print(f"{name}.{key}: {format_value(value)}", flush=True)
    if options.json:
        print(json.dumps(results))
    return int(any("error" in metrics for metrics in results.values()))


if __name__ == "__main__":
    sys.exit(main())
