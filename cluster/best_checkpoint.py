"""Tracks a run's best weights, on disk and, in a gated run, in Redis's champion slot."""

from collections.abc import Callable
from dataclasses import replace

from randori.actors.evaluator import EvaluationResult
from randori.learner.learner import get_checkpoint_weights
from randori.replay.messages import Weights, encode_message
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict
from randori.runs.counters import Counters
from randori.runs.directory import RunDirectory
from randori.runs.growth import can_grow
from randori.runs.scores import select_main_metric
from randori.runs.transfer import transfer_weights

# Scores are comparable only if these `evaluation` settings are equal.
_SCORE_SETTINGS = "simulations", "opponent", "opponent_simulations"


def _load_best_checkpoint(run_directory: RunDirectory, config: Config) -> Checkpoint | None:
    """Returns the saved best checkpoint, with weights for the current size of the network."""
    best = run_directory.load_best_checkpoint()
    if best is None or not can_grow(config):
        return best
    weights = transfer_weights(best.weights, Config.from_dict(best.config), config)
    return replace(best, weights=weights)


class BestCheckpointTracker:
    """The writer of a run's best checkpoint.

    The best weights are the last to pass the gate or, without a gate, those with the best score.
    In a gated run, `send_champion` receives each new best's encoded weights, for the workers.
    """

    def __init__(
        self,
        config_dict: ConfigDict,
        config: Config,
        run_directory: RunDirectory,
        send_champion: Callable[[bytes], None],
    ) -> None:
        self._config_dict = config_dict
        self._run_directory = run_directory
        self._send_champion = send_champion
        self._is_gated = config.evaluation.gate.games > 0
        self._metric = select_main_metric(config)
        self._initial_best = _load_best_checkpoint(run_directory, config)
        self.score = self._initial_best.score if self._initial_best else None
        self._is_score_outdated = False
        if self._initial_best and self.score is not None and not self._is_gated:
            saved_settings = self._initial_best.config["evaluation"]
            self._is_score_outdated = any(
                saved_settings.get(key) != config_dict["evaluation"][key] for key in _SCORE_SETTINGS
            )

    def get_weights_to_reevaluate(self) -> Weights | None:
        """Returns the saved best weights while their score is not comparable with a new one."""
        if self._initial_best and self._is_score_outdated:
            return get_checkpoint_weights(self._initial_best)
        return None

    def update_saved_score(self, result: EvaluationResult) -> None:
        """Stores the new score of the weights from `get_weights_to_reevaluate`."""
        self._is_score_outdated = False
        self._save_best(result.weights, result.metrics.get(self._metric.name))

    def initialize_champion(self, first_checkpoint: Checkpoint) -> None:
        """In a gated run, sends the saved best weights, or else those of `first_checkpoint`."""
        if self._is_gated:
            champion = self._initial_best or first_checkpoint
            self._save_best(get_checkpoint_weights(champion), champion.score)

    def update_best(self, result: EvaluationResult) -> None:
        """Saves the evaluated weights if they are the new best."""
        score = result.metrics.get(self._metric.name)
        if score is None or self._is_score_outdated:
            return
        if self._is_gated:
            is_new_best = bool(result.metrics.get("gate_passed"))
        else:
            is_new_best = self.score is None or self._metric.sign * (score - self.score) >= 0
        if is_new_best:
            self._save_best(result.weights, score)

    def _save_best(self, weights: Weights, score: float | None) -> None:
        self.score = score
        version = weights.version
        counters = Counters(version.steps, updates=version.updates, incarnation=version.incarnation)
        checkpoint = Checkpoint(self._config_dict, counters, weights.arrays, {}, score)
        checkpoint.save(self._run_directory.best_path)
        if self._is_gated:
            self._send_champion(encode_message(weights))
