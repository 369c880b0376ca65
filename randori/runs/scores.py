"""Selects and formats the metric by which a run's weights are compared."""

from typing import NamedTuple

from randori.games.exploitability import get_game_tree
from randori.games.game import Game
from randori.runs.config import Config

EXPLOITABILITY = "exploitability"
MEAN_SCORE = "mean_score"


class MainMetric(NamedTuple):
    """The evaluator's metric that selects the best checkpoint."""

    name: str
    template: str  # For `str.format`: the value, `{number}` as its text, and `{opponent}`.
    sign: int = 1  # -1 if lower values are better.


def is_rated_by_wins(game: Game) -> bool:
    """If not, the mean score rates a player: in poker, the number of won hands says little."""
    return game.player_count > 1 and not game.has_hidden_information


def select_main_metric(config: Config) -> MainMetric:
    task = config.env
    if config.algorithm.score:
        return MainMetric(*config.algorithm.score)
    if isinstance(task, Game) and config.algorithm.samples_moves and get_game_tree(task):
        return MainMetric(EXPLOITABILITY, "exploitability {number}", -1)
    if not isinstance(task, Game) or is_rated_by_wins(task):
        return MainMetric(task.score_name, task.score_format)
    if task.player_count == 1:
        return MainMetric(MEAN_SCORE, "mean score {number}")
    return MainMetric(MEAN_SCORE, "mean score {number} against {opponent}")


def describe_score(config: Config, score: float) -> str:
    """Format a value of the main metric, as in "53% against mcts:100"."""
    return select_main_metric(config).template.format(
        score, number=format_number(score), opponent=config.evaluation.opponent_label
    )


def format_number(value: float) -> str:
    """Format `value` with four significant digits, and without an exponent below 10^9."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
