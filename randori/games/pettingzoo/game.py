"""A PettingZoo environment as a game with scores and hidden information."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.settings import PositiveInt
from randori.core.user_code import wrap_user_errors
from randori.games.object_adapter import ObjectAdapter
from randori.games.openspiel.seeds import SEED_BASE, SEED_DIGIT_COUNT
from randori.games.pettingzoo.instances import History, Instance, InstancePool
from randori.games.pettingzoo.loading import EnvFactory
from randori.games.pettingzoo.spaces import AgentSpaces
from randori.games.rules import CHANCE

# The test for randomness starts new pairs of episodes until it reaches either limit.
PROBE_EPISODE_COUNT = 32
PROBE_MOVE_COUNT = 400
_SEED_DISTRIBUTION = dict.fromkeys(range(SEED_BASE), 1 / SEED_BASE)


class _Position(NamedTuple):
    """A position, without the instance that may be at it."""

    history: History  # While `player` is CHANCE, the digits of the seed so far.
    player: int | None
    scores: tuple[float, ...]


def _get_position(instance: Instance) -> _Position:
    return _Position(instance.history, instance.player, instance.scores)


class PettingZoo(ObjectAdapter):
    """An adapter for a turn-based or parallel environment with Discrete actions.

    If its episodes depend on the seed, a game starts with that seed's digits as chance outcomes.
    """

    has_scores = True
    has_hidden_information = True

    def __init__(self, id: str, kwargs: dict[str, Any], move_cap: PositiveInt) -> None:
        factory = EnvFactory(id, kwargs)
        self.name = factory.name
        with wrap_user_errors(self.name):
            self._spaces = AgentSpaces(factory.create_env(), self.name)
            self._instances = InstancePool(factory, self._spaces, move_cap)
            self.player_count = len(self._spaces.agents)
            self.sides = tuple(map(str, self._spaces.agents))
            self.num_actions = self._spaces.action_count
            self.observation_shape = self._spaces.observation_shape
            self.max_moves = move_cap
            if self._depends_on_seed():
                self.num_outcomes = SEED_BASE
                self.max_moves += SEED_DIGIT_COUNT
                initial_position = _Position((), CHANCE, (0.0,) * self.player_count)
            else:
                initial_position = _get_position(self._instances.get_instance((0,)))
        super().__init__(initial_position, has_rewards=True)

    @property
    def can_be_capped(self) -> bool:
        return True

    def _summarise_position(self, position: _Position) -> tuple[Any, ...]:
        """Return everything that the game shows of `position`."""
        if position.player is None:
            return position[1:]
        planes = np.zeros(self.observation_shape, np.float32)
        self._encode_object(position, position.player, planes)
        return *position[1:], self._list_actions(position), planes.tobytes()

    def _depends_on_seed(self) -> bool:
        """Whether two episodes with different seeds and the same random actions ever differ."""
        rng = np.random.default_rng(0)
        move_count = 0
        for episode in range(PROBE_EPISODE_COUNT):
            seeds = 2 * episode, 2 * episode + 1
            first, second = (_get_position(self._instances.get_instance((s,))) for s in seeds)
            while self._summarise_position(first) == self._summarise_position(second):
                if first.player is None or len(first.history) > self.max_moves:
                    break
                action = int(rng.choice(self._list_actions(first)))
                first = self._apply_action(first, action)
                second = self._apply_action(second, action)
                move_count += 1
            else:
                return True
            if move_count >= PROBE_MOVE_COUNT:
                break
        return False

    def _copy_object(self, position: _Position) -> _Position:
        return position

    def _apply_action(self, position: _Position, action: int) -> _Position:
        if position.player == CHANCE:
            digits = (*position.history, action)
            if len(digits) < SEED_DIGIT_COUNT:
                return position._replace(history=digits)
            instance = self._instances.take_instance((int.from_bytes(digits),))
        else:
            instance = self._instances.take_instance(position.history)
            instance.play_action(action)
        self._instances.store_instance(instance)
        return _get_position(instance)

    def _get_player(self, position: _Position) -> int | None:
        return position.player

    def _get_scores(self, position: _Position) -> Sequence[float]:
        return position.scores

    def _list_actions(self, position: _Position) -> Sequence[int]:
        return self._instances.get_instance(position.history).legal_actions

    def _get_distribution(self, position: _Position) -> Mapping[int, float]:
        return _SEED_DISTRIBUTION

    def _encode_object(self, position: _Position, player: int, planes: Array) -> None:
        observation = self._instances.get_instance(position.history).observation
        self._spaces.encode_observation(observation, player, planes)

    def outcome_name(self, outcome: int) -> str:
        return f"seed:{outcome}"

    def show_to(self, state: Array, player: int) -> str:
        """Return the observation of `player` at its turn, with a board's channels first."""
        position = self.get_object(state)
        if position.player != player:
            return ""
        observation = self._instances.get_instance(position.history).observation
        value = self._spaces.get_visible_value(observation, player)
        is_layered = isinstance(value, np.ndarray) and value.ndim == 3
        return str(value.transpose(2, 0, 1) if is_layered else value)

    def show(self, state: Array) -> str:
        """An environment reveals only observations, so this is the current player's."""
        player = self.get_object(state).player
        return "" if player in (None, CHANCE) else self.show_to(state, player)
