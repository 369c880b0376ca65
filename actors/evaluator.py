"""Measures the strength of weights during training, and plays the gating matches."""

import contextlib
import time
from collections import deque
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from randori.algorithms.base import Examiner, SupportsValidation
from randori.arena.elo_ladder import EloAnchor, MatchScore, rate_weights
from randori.arena.episodes import compute_exact_return, play_episodes
from randori.arena.match import Match, play_from_openings, play_match, sample_openings
from randori.arena.player import Player, measure_exploitability
from randori.arena.player_factory import (
    PlayerOptions,
    create_trained_player,
    create_untrained_player,
)
from randori.arena.standings import compute_win_shares
from randori.core.arrays import Arrays, Metrics
from randori.core.hardware import Hardware
from randori.networks.shapes import BoardNetwork
from randori.replay.messages import Weights, decode_message
from randori.replay.transport import CHAMPION_SLOT, LATEST_SLOT, RedisConnectionInfo, RedisTransport
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict
from randori.runs.scores import EXPLOITABILITY, MEAN_SCORE, is_rated_by_wins

__all__ = ["EloAnchor", "EvaluationResult", "Evaluator"]


@dataclass(frozen=True)
class EvaluationResult:
    """The result of one evaluation."""

    weights: Weights
    metrics: Metrics  # With the run's main metric, and the gate's if there is one.
    cpu_seconds: float  # Excluding the gating match, which is part of training.
    new_elo_anchor: EloAnchor | None = None  # The anchor for the next evaluation, if any.


class Evaluator:
    """The actor that scores weights by matches, episodes or the algorithm's validation function.

    `elo_anchor` is the last anchor of the evaluator that this one replaces. Without it, a resumed
    run anchors on the weights of `checkpoint`, whose Elo is `checkpoint.score`.
    """

    def __init__(
        self,
        config_dict: ConfigDict,
        connection_info: RedisConnectionInfo,
        checkpoint: Checkpoint,
        hardware: Hardware,
        stage_inputs: Arrays | None = None,
        elo_anchor: EloAnchor | None = None,
    ) -> None:
        self._config = Config.from_dict(config_dict)
        self._transport = RedisTransport(connection_info)
        self._hardware = hardware
        self._stage_inputs = stage_inputs
        self._is_cancelled = False
        if elo_anchor is None and checkpoint.score is not None:
            elo_anchor = EloAnchor(checkpoint.weights, checkpoint.score)
        self._elo_anchor = elo_anchor
        self._past_weights = deque[Weights](maxlen=2)  # See `_select_past_weights`.

    def cancel_evaluation(self) -> None:
        """Makes a match on another thread raise `CancelledError` after its current move."""
        self._is_cancelled = True

    def evaluate_weights(self, weights: Weights | None = None) -> EvaluationResult | None:
        """Evaluates `weights`, or else the latest broadcast weights. None if there are neither."""
        if weights is None:
            weights = self._fetch_weights(LATEST_SLOT)
        if weights is None:
            return None
        # On a GPU, the evaluator's cost is the wall time for which it uses the device.
        is_on_gpu = isinstance(self._config.network, BoardNetwork) and self._hardware.has_gpu
        read_time = time.monotonic if is_on_gpu else time.process_time
        start_time = read_time()
        rng = self._config.make_setup("evaluator", weights.version.steps).rng
        new_elo_anchor = None
        if self._config.algorithm.score:
            metrics = self._validation_function(weights.arrays)
        elif self._config.env.has_opponents:
            metrics, new_elo_anchor = self._measure_strength(weights, rng)
        else:
            metrics = {self._config.score_name: self._measure_greedy_return(weights.arrays, rng)}
        seconds = read_time() - start_time
        metrics |= self._play_gating_match(weights.arrays, rng)
        self._elo_anchor = new_elo_anchor or self._elo_anchor
        return EvaluationResult(weights, metrics, seconds, new_elo_anchor)

    def _fetch_weights(self, slot: str) -> Weights | None:
        data = self._transport.get_weights(slot)
        return decode_message(data, Weights) if data else None

    @cached_property
    def _validation_function(self) -> Examiner:
        context = self._config.make_setup(
            "evaluator", hardware=self._hardware, stage_inputs=self._stage_inputs
        )
        return self._config.algorithm.require_interface(SupportsValidation).examiner(context)

    def _create_player(
        self, weights: Arrays, simulation_count: int, rng: np.random.Generator
    ) -> Player:
        return create_trained_player(self._config, weights, simulation_count, rng, self._hardware)

    def _raise_if_cancelled(self, finished_count: int) -> None:
        if self._is_cancelled:
            raise CancelledError

    def _play_match(
        self, player: Player, opponent: Player, game_count: int, rng: np.random.Generator
    ) -> Match:
        """`opponent` takes every seat but one."""
        players = [player, *[opponent] * (player.game.player_count - 1)]
        return play_match(player.game, players, game_count, rng, self._raise_if_cancelled)

    def _measure_greedy_return(self, weights: Arrays, rng: np.random.Generator) -> float:
        """Returns the exact return if the environment has a model, and otherwise a sample mean."""
        environment = self._config.environment
        policy = self._config.create_policy(weights)
        if environment.model:
            return compute_exact_return(environment.model, policy)
        episodes = play_episodes(environment, policy, self._config.evaluation.episodes, rng)
        return float(episodes.returns.mean())

    def _measure_strength(
        self, weights: Weights, rng: np.random.Generator
    ) -> tuple[Metrics, EloAnchor | None]:
        """Returns the metrics of matches, and the Elo anchor for the next evaluation.

        `score` and `mean_score` are measured against a fixed opponent, which has an Elo of 0.
        """
        settings = self._config.evaluation
        player = self._create_player(weights.arrays, settings.simulations, rng)
        game = player.game
        if game.player_count == 1:
            match = play_match(game, [player], settings.episodes, rng, self._raise_if_cancelled)
            return {MEAN_SCORE: _get_mean_score(match)}, None
        fixed_opponent = create_untrained_player(
            settings.opponent_name, game, PlayerOptions(), rng, self._hardware.threads
        )

        def play_opponent(opponent_weights: Arrays | None) -> Match:
            opponent = fixed_opponent
            if opponent_weights is not None:
                opponent = self._create_player(opponent_weights, settings.simulations, rng)
            return self._play_match(player, opponent, settings.episodes, rng)

        with contextlib.closing(fixed_opponent):
            match = play_opponent(None)
            metrics = {"score": match.score}
            if game.has_scores or game.has_hidden_information:
                metrics[MEAN_SCORE] = _get_mean_score(match)
            if (exploitability := measure_exploitability(player)) is not None:
                return metrics | {EXPLOITABILITY: exploitability}, None
            if not is_rated_by_wins(game):
                if past_weights := self._select_past_weights(weights):
                    past_match = play_opponent(past_weights.arrays)
                    metrics["mean_score_against_past"] = _get_mean_score(past_match)
                return metrics, None
            metrics["elo"], anchor = rate_weights(
                weights.arrays,
                _get_match_score(match),
                self._elo_anchor,
                lambda opponent_weights: _get_match_score(play_opponent(opponent_weights)),
            )
        return metrics, anchor

    def _select_past_weights(self, weights: Weights) -> Weights | None:
        """Returns earlier evaluated weights, which have had at most half the steps of `weights`."""
        snapshots = self._past_weights
        if not snapshots or weights.version.steps >= 2 * snapshots[-1].version.steps:
            snapshots.append(weights)
        return snapshots[0] if len(snapshots) == 2 else None

    def _play_gating_match(self, weights: Arrays, rng: np.random.Generator) -> Metrics:
        """Plays `weights` against the champion. Returns no metrics without a gate or a champion."""
        gate = self._config.evaluation.gate
        champion_weights = self._fetch_weights(CHAMPION_SLOT) if gate.games else None
        if champion_weights is None:
            return {}
        candidate = self._create_player(weights, gate.simulations, rng)
        champion = self._create_player(champion_weights.arrays, gate.simulations, rng)
        if candidate.game.player_count == 1:
            score = self._compare_on_same_dice(candidate, champion, gate.games, rng)
        else:
            score = _get_match_score(
                self._play_match(candidate, champion, gate.games, rng)
            ).fraction
        return {"gate_score": score, "gate_passed": float(score > gate.win_share)}

    def _compare_on_same_dice(
        self, first: Player, second: Player, game_count: int, rng: np.random.Generator
    ) -> float:
        """Returns the share of one-player games in which `first` has the higher score."""
        openings = sample_openings(first.game, game_count, rng)
        matches = [
            play_from_openings(first.game, [player], openings, rng, self._raise_if_cancelled)
            for player in (first, second)
        ]
        returns = np.hstack([match.returns for match in matches])
        return float(compute_win_shares(returns)[:, 0].mean())


def _get_mean_score(match: Match) -> float:
    return float(match.returns[:, 0].mean())


def _get_match_score(match: Match) -> MatchScore:
    return MatchScore.from_win_share(match.score, len(match.states), match.game.player_count)
