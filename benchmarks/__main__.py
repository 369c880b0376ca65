"""Runs each comparison with a peer in a separate process, and prints one table.

    python -m benchmarks [--positions pons.tsv]

It takes 13 minutes. With solved Connect Four positions it also measures time to strength, which
adds half an hour. Install the peers with `pip install '.[peers]'`.
"""

import argparse
import subprocess
import sys

from benchmarks.common import TABLE_HEADER

# The name of a module in this package, followed by its arguments.
COMPARISONS = [
    ["self_play", "connect4"],
    ["self_play", "go9"],
    ["mcts"],
    ["tabular"],
    ["cartpole"],
    ["rllib"],
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--positions")
    options = parser.parse_args()
    comparisons = list(COMPARISONS)
    if options.positions:
        comparisons.append(["time_to_strength", options.positions])
    print(TABLE_HEADER, flush=True)
    exit_statuses = [
        subprocess.call([sys.executable, "-m", f"benchmarks.{module_name}", *arguments])
        for module_name, *arguments in comparisons
    ]
    return int(any(exit_statuses))


if __name__ == "__main__":
    sys.exit(main())
