"""The exploitability of PPO on Leduc poker, beside that of OpenSpiel's NFSP after the same time.

    python -m benchmarks.leduc [--minutes 10]

Each side trains three seeds in turn, so the default takes an hour.
"""

import argparse
import statistics

from benchmarks.hidden_information import train_and_measure
from benchmarks.leduc_nfsp import train_nfsp


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    randori_results = []
    peer_results = []
    for seed in options.seeds:
        randori_results.append(train_and_measure("openspiel:leduc_poker", options.minutes, seed))
        peer_results.append(train_nfsp(seed, 60 * options.minutes))
    print(f"Median exploitability after {options.minutes:g} min")
    print(f"Randori's PPO: {statistics.median(randori_results):.4f}")
    print(f"OpenSpiel's NFSP: {statistics.median(peer_results):.4f}")


if __name__ == "__main__":
    main()
