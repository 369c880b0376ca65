"""The benchmarks can be imported, and the overrides that they use are accepted."""

import importlib
import pkgutil
from pathlib import Path

import pytest

import benchmarks
from benchmarks import breadth, chaos, gradient_weights, ingest, rllib, rollouts, scaling, self_play
from benchmarks.common import print_comparison
from tests.helpers import compose_config

# The optional packages that a benchmark imports at module level.
PEER_PACKAGES = {
    "connect4_positions": ["bitbully"],
    "leduc": ["pyspiel", "tree"],
    "leduc_nfsp": ["pyspiel", "tree"],
    "mcts": ["pyspiel"],
    "openspiel_sweep": ["pyspiel"],
    "pgx_peer": ["mctx", "pgx"],
    "pgx_training": ["mctx", "optax", "pgx"],
    "time_to_strength": ["mctx", "optax", "pgx"],
}
MODULE_NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
OVERRIDE_LISTS = [
    [*breadth.LARGE_WINDOW_OVERRIDES, *breadth.COMMON_OVERRIDES],
    ["env=go19", *breadth.ONE_RECORD_OVERRIDES, *breadth.COMMON_OVERRIDES],
    *(
        [f"algorithm={algorithm}", f"env={env}", *breadth.COMMON_OVERRIDES]
        for env, algorithms in breadth.ALGORITHMS_BY_ENV.items()
        for algorithm in algorithms
    ),
    *(
        [
            f"algorithm.weight={weight}",
            *gradient_weights.COMMON_OVERRIDES,
            *gradient_weights.FROZEN_POLICY_OVERRIDES,
        ]
        for weight in gradient_weights.WEIGHTS
    ),
    *(
        [*recipe, *ingest.COMMON_OVERRIDES, ingest.INGEST_ONLY_OVERRIDE]
        for recipe in ingest.RECIPES.values()
    ),
    *(experiment.split() for experiment in rollouts.EXPERIMENTS),
    chaos.OVERRIDES,
    rllib.OVERRIDES,
    scaling.OVERRIDES,
]


@pytest.mark.parametrize("name", MODULE_NAMES)
def test_benchmark_module_imports(name):
    for package in PEER_PACKAGES.get(name, []):
        pytest.importorskip(package)
    module = importlib.import_module(f"benchmarks.{name}")
    assert Path(module.__file__).is_relative_to(benchmarks.__path__[0])


@pytest.mark.parametrize("overrides", OVERRIDE_LISTS)
def test_benchmark_overrides_are_accepted(overrides):
    assert compose_config(*overrides, "seed=7").seed == 7


@pytest.mark.parametrize("env", self_play.PGX_ENV_NAMES)
def test_self_play_config_matches_peer(env):
    config = self_play.create_config(env)
    assert config.network.heads == "dense"
    assert config.algorithm.search.simulations == self_play.SIMULATION_COUNT


@pytest.mark.parametrize(("unit", "ratio"), [("seconds", "0.5x"), ("steps/s", "2.0x")])
def test_comparison_ratio_is_above_one_when_randori_is_faster(unit, ratio, capsys):
    print_comparison("work", unit, 2468, "peer", 1234)
    assert capsys.readouterr().out == f"| work | {unit} | 2,470 | peer | 1,230 | {ratio} |\n"
