"""The rollout actor of policy-gradient self-play."""

from randori.algorithms.base import Setup
from randori.algorithms.deep.game_batch import GameBatch, TurnResult
from randori.algorithms.deep.game_inference import DistinctRowInference
from randori.algorithms.deep.game_simulators import create_fastest_simulator
from randori.algorithms.deep.rollout import ActionSampler, RolloutActor, RolloutLimit
from randori.algorithms.deep.seat_recorder import SeatRecorder
from randori.algorithms.deep.task_spaces import create_observation_encoding
from randori.algorithms.opponent_pool import OPPONENT_PREFIX
from randori.core.arrays import Array, Arrays, select_key_prefix
from randori.games.game import Game
from randori.networks.shapes import EnvironmentNetwork


class SelfPlayRolloutActor(RolloutActor[TurnResult]):
    """Plays every seat with the policy, but a past snapshot in `pool_fraction` of the games."""

    def __init__(
        self,
        setup: Setup[Game, EnvironmentNetwork],
        game_count: int,
        pool_fraction: float,
        sample_actions: ActionSampler,
        limit: RolloutLimit,
    ) -> None:
        game = setup.task
        encoding = create_observation_encoding(game)
        self._opponent_network = DistinctRowInference(encoding, "policy")
        simulator = create_fastest_simulator(game, setup.rng)
        games = GameBatch(game, simulator, game_count, setup.rng)
        network = DistinctRowInference(encoding, "policy")
        recorder = SeatRecorder(game, 0 if limit.stops_at_episode_end else game.player_count)
        is_timed = not setup.is_repeatable
        super().__init__(games, recorder, network, sample_actions, limit, is_timed)
        self._games = games
        self._pool_fraction = pool_fraction

    def load(self, weights: Arrays) -> None:
        super().load(weights)
        if self._pool_fraction:
            # A snapshot has no graph, so it uses that of `weights`.
            snapshot = select_key_prefix(OPPONENT_PREFIX, weights)
            self._opponent_network.set_weights(weights | snapshot)
            self._games.set_opponent(self._select_opponent_actions, self._pool_fraction)

    def _select_opponent_actions(self, observations: Array, masks: Array) -> Array:
        return self._sample_actions(self._opponent_network(observations), masks, {})
