"""`randori eval`: a run's mean return, or the Elo ratings or the scores of its checkpoints."""

import json
from argparse import Namespace
from typing import Any

import numpy as np

from randori.arena import assessment, video
from randori.cli.tables import format_standings
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.runs.scores import format_number

# The defaults of --games.
SEARCH_GAME_COUNT = 20
ONE_PLAYER_GAME_COUNT = 100
SAMPLING_GAME_COUNT = 400  # Games without search are cheap, and those of cards are noisy.


def _format_returns(result: dict[str, Any]) -> str:
    template = "Mean greedy return on {env}: {mean_return:.4g}"
    if result["interval"]:
        template += " (95% interval {interval[0]:.4g} to {interval[1]:.4g})"
    template += "\n{episodes} episodes of {mean_length:.0f} steps; {truncated} met the time limit."
    if result["exact_return"] is not None:
        template += "\nExactly: {exact_return:.4g}, where the optimum is {optimal_return:.4g}."
    template += "\nThe weights are those of step {checkpoint_steps:,}."
    return template.format(**result)


def _format_ratings(result: dict[str, Any]) -> str:
    header_template = "Elo at {simulations} simulations, with {anchor} at 0, and 95% intervals:"
    row_template = "{steps:>14,} positions {elo:>+7.0f}  ({interval[0]:+.0f} to {interval[1]:+.0f})"
    if not result["ratings"][0]["checkpoint"].endswith(".safetensors"):  # The rows are stages.
        row_template += "  {checkpoint}"
    rows = [row_template.format(**rating) for rating in result["ratings"]]
    return "\n".join([header_template.format(**result), *rows])


def _describe_search(simulations: int) -> str:
    return f"at {simulations} simulations" if simulations else "without search"


def _format_mean_score(result: dict[str, Any]) -> str:
    text = f"Mean score on {result['game']}: {format_number(result['mean_score'])}"
    if interval := result["mean_score_interval"]:
        text += f" (95% interval {' to '.join(map(format_number, interval))})"
    return (
        f"{text}\n{result['games']} games {_describe_search(result['simulations'])}. "
        f"The weights are those of step {result['checkpoint_steps']:,}."
    )


def _format_scores(result: dict[str, Any]) -> str:
    if "checkpoints" not in result:
        return _format_mean_score(result)
    rows = result["checkpoints"]
    labels = [
        f"{row['steps']:,}"
        + (" (the player)" if row["steps"] == result["checkpoint_steps"] else "")
        for row in rows
    ]
    header = (
        f"Checkpoints against {result['anchor']}, {_describe_search(result['simulations'])}, "
        f"in {result['games']} games each:"
    )
    return "\n".join([header, *format_standings("Positions", labels, rows)])


def _get_default_game_count(config: Config) -> int:
    if config.algorithm.samples_moves:
        return SAMPLING_GAME_COUNT
    return ONE_PLAYER_GAME_COUNT if config.game.player_count == 1 else SEARCH_GAME_COUNT


def evaluate_run(options: Namespace) -> int:
    checkpoint = load_player_checkpoint(options.run)
    config = Config.from_dict(checkpoint.config)
    if options.video:
        video_rng = np.random.default_rng(options.seed)
        video.write_video(config, checkpoint.weights, options.video.expanduser(), video_rng)
    if config.env.has_opponents:
        uses_elo = assessment.is_rated_by_elo(config.game) and not config.algorithm.samples_moves
        measure = assessment.rate_checkpoints if uses_elo else assessment.score_checkpoints
        result = measure(
            options.run,
            config,
            options.checkpoints,
            options.games or _get_default_game_count(config),
            options.seed,
            options.anchor,
            options.simulations,
        )
        format_result = _format_ratings if uses_elo else _format_scores
    else:
        rng = np.random.default_rng(options.seed)
        result = assessment.evaluate_returns(config, checkpoint.weights, options.episodes, rng)
        result["checkpoint_steps"] = checkpoint.counters.steps
        format_result = _format_returns
    print(json.dumps(result) if options.json else format_result(result))
    return 0
