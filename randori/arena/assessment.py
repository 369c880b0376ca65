"""Evaluates a run: its return in an environment, or its checkpoints' Elo ratings or scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from randori.algorithms.base import Assembly
from randori.arena import tournament
from randori.arena.episodes import compute_exact_return, play_episodes
from randori.arena.intervals import compute_mean_interval
from randori.arena.player import measure_exploitability
from randori.arena.player_factory import (
    PlayerFactory,
    PlayerOptions,
    PlayerSpec,
    create_trained_player,
    load_player_spec,
)
from randori.arena.standings import summarize_mean
from randori.core.arrays import Arrays
from randori.core.errors import RandoriError
from randori.core.progress_bar import open_progress_bar
from randori.envs.transition_model import compute_expected_return
from randori.games.game import Game
from randori.runs.checkpoint import Checkpoint, DamagedCheckpointError
from randori.runs.config import Config
from randori.runs.directory import RunDirectory, load_player_checkpoint, locate_player
from randori.runs.scores import EXPLOITABILITY


def evaluate_returns(
    config: Config, weights: Arrays, episode_count: int, rng: np.random.Generator
) -> dict[str, Any]:
    task = config.environment
    policy = config.create_policy(weights)
    episodes = play_episodes(task, policy, episode_count, rng)
    return {
        "env": task.name,
        "episodes": episode_count,
        "mean_return": float(episodes.returns.mean()),
        "interval": compute_mean_interval(episodes.returns),
        "mean_length": float(episodes.lengths.mean()),
        "truncated": episodes.truncated_count,
        "exact_return": compute_exact_return(task.model, policy) if task.model else None,
        "optimal_return": compute_expected_return(task.model, None) if task.model else None,
    }


def describe_player_checkpoint(directory: RunDirectory, config: Config, player: Checkpoint) -> str:
    """State which checkpoint `player` is, given that `directory` returned it as its player."""
    if isinstance(config.algorithm, Assembly):
        return f"assembled from the stages {', '.join(config.stages)}"
    is_best = config.uses_best_checkpoint and directory.best_path.exists()
    kind = "best" if is_best else "latest"
    return f"the {kind} checkpoint, at step {player.counters.steps:,}"


def try_load_checkpoint(path: Path) -> Checkpoint | None:
    """Load a checkpoint's weights, or return None if it is damaged or a live run has deleted it."""
    try:
        return replace(Checkpoint.load(path), state={})
    except FileNotFoundError, DamagedCheckpointError:
        return None


def load_spaced_checkpoints(directory: RunDirectory, max_count: int) -> dict[str, Checkpoint]:
    """Load up to `max_count` evenly spaced checkpoints, by path and in training order."""
    paths = list(directory.list_checkpoint_paths().values())
    indices = np.linspace(len(paths) - 1, 0, min(len(paths), max_count)).round().astype(int)
    checkpoints = {str(paths[index]): try_load_checkpoint(paths[index]) for index in indices[::-1]}
    return {path: checkpoint for path, checkpoint in checkpoints.items() if checkpoint}


def create_checkpoint_spec(name: str, checkpoint: Checkpoint, simulations: int) -> PlayerSpec:
    return PlayerSpec(
        name, checkpoint, env_section=checkpoint.config["env"], simulations=simulations
    )


def play_matchups(
    specs: Sequence[PlayerSpec], matchups: Sequence[Sequence[int]], game_count: int, seed: int = 0
) -> tournament.Tournament:
    """Play each of `matchups`, with a progress bar. They index `specs`, as for `fill_seats`."""
    factory = PlayerFactory(specs, PlayerOptions())
    full_matchups = [tournament.fill_seats(factory.game, indices) for indices in matchups]
    options = tournament.TournamentOptions(game_count, seed, matchups=full_matchups)
    with open_progress_bar("games", tournament.count_games(factory, options)) as report_progress:
        return tournament.play_tournament(factory, options, report_progress)


def _load_rated_checkpoints(run: str, config: Config, max_count: int) -> dict[str, Checkpoint]:
    """Load the player of each stage of `run`, or else up to `max_count` of its checkpoints."""
    if isinstance(config.algorithm, Assembly):
        names = [*(f"{run}:{stage}" for stage in config.stages), run]
        return {name: load_player_checkpoint(name) for name in names}
    checkpoints = load_spaced_checkpoints(RunDirectory(locate_player(run)), max_count)
    return checkpoints or {run: load_player_checkpoint(run)}


def rate_checkpoints(
    run: str,
    config: Config,
    max_checkpoint_count: int,
    game_count: int,
    seed: int,
    anchor: str | None = None,
    simulations: int | None = None,
) -> dict[str, Any]:
    """Rate checkpoints of `run`. `anchor` and `simulations` default to those used in training."""
    settings = config.evaluation
    simulations = settings.simulations if simulations is None else simulations
    checkpoints = _load_rated_checkpoints(run, config, max_checkpoint_count)
    anchor_spec = load_player_spec(anchor or settings.opponent_name)
    specs = [replace(anchor_spec, simulations=simulations)]
    specs += [create_checkpoint_spec(*item, simulations) for item in checkpoints.items()]
    played = play_matchups(specs, tournament.list_pairings(len(specs)), game_count, seed)
    rating_rows = played.compute_ratings().round(1).tolist()
    return {
        "game": played.game.name,
        "anchor": anchor or settings.opponent_label,
        "simulations": simulations,
        "ratings": [
            {
                "checkpoint": name,
                "steps": checkpoint.counters.steps,
                "elo": elo,
                "interval": interval,
            }
            for (name, checkpoint), (elo, *interval) in zip(
                checkpoints.items(), rating_rows[1:], strict=True
            )
        ],
    }


def is_rated_by_elo(game: Game) -> bool:
    """Whether a win, a draw or a loss is all that a game between two players shows."""
    return not (game.has_scores or game.has_hidden_information)


def measure_checkpoint_exploitability(config: Config, checkpoint: Checkpoint) -> float | None:
    """As `measure_exploitability`, for a checkpoint of the run that has `config`."""
    if not config.algorithm.samples_moves:
        return None
    rng = np.random.default_rng(0)
    return measure_exploitability(create_trained_player(config, checkpoint.weights, 0, rng))


def _score_against_anchor(
    config: Config, specs: list[PlayerSpec], anchor: PlayerSpec, game_count: int, seed: int
) -> list[dict[str, Any]]:
    """Return each checkpoint's results against `anchor`, and those of the first against it."""
    matchups = [(index, len(specs)) for index in range(len(specs))]
    matchups += [(0, index) for index in range(1, len(specs))]
    played = play_matchups([*specs, anchor], matchups, game_count, seed).matchups
    rows = [played[index].compute_standing(index).summarize() for index in range(len(specs))]
    for row, matchup in zip(rows[1:], played[len(specs) :], strict=True):
        row |= summarize_mean("player_mean_score", matchup.compute_standing(0).mean_score)
    for row, spec in zip(rows, specs, strict=True):
        assert spec.checkpoint
        if (value := measure_checkpoint_exploitability(config, spec.checkpoint)) is not None:
            row[EXPLOITABILITY] = value
    return rows


def score_checkpoints(
    run: str,
    config: Config,
    max_checkpoint_count: int,
    game_count: int,
    seed: int,
    anchor: str | None = None,
    simulations: int | None = None,
) -> dict[str, Any]:
    """Measure the scores of the player of `run`, with the arguments of `rate_checkpoints`.

    If the game has opponents, the run's other checkpoints are measured too.
    """
    settings = config.evaluation
    simulations = settings.simulations if simulations is None else simulations
    simulations = 0 if config.algorithm.samples_moves else simulations
    player = load_player_checkpoint(run)
    specs = [create_checkpoint_spec(run, replace(player, state={}), simulations)]
    result = {
        "game": config.game.name,
        "simulations": simulations,
        "checkpoint_steps": player.counters.steps,
    }
    if config.game.player_count == 1:
        if anchor:
            raise RandoriError(f"{config.game.name} has one player, so it takes no --anchor")
        (matchup,) = play_matchups(specs, [(0,)], game_count, seed).matchups
        return result | matchup.compute_standing(0).summarize()

    steps = [player.counters.steps]
    for name, checkpoint in _load_rated_checkpoints(run, config, max_checkpoint_count).items():
        if checkpoint.counters.steps not in steps:
            specs.append(create_checkpoint_spec(name, checkpoint, simulations))
            steps.append(checkpoint.counters.steps)
    anchor_spec = replace(
        load_player_spec(anchor or settings.opponent_name), simulations=simulations
    )
    rows = _score_against_anchor(config, specs, anchor_spec, game_count, seed)
    checkpoint_rows = [
        {"checkpoint": specs[index].name, "steps": steps[index]} | rows[index]
        for index in np.argsort(steps).tolist()
    ]
    anchor_label = anchor or settings.opponent_label
    return result | {"anchor": anchor_label} | rows[0] | {"checkpoints": checkpoint_rows}
