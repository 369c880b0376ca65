"""What `randori.load` returns: a player of an environment or of a board game."""

import itertools
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from randori.algorithms.base import Policy
from randori.arena.analysis import (
    NO_LEGAL_MOVE_ERROR,
    Analysis,
    analyze_positions,
    convert_position,
    require_player_turn,
    stack_positions,
)
from randori.arena.player import Player
from randori.arena.player_factory import PlayerFactory, PlayerOptions, PlayerSpec, load_player_spec
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.envs.environment import Environment
from randori.games.position import Position
from randori.runs.config import Config

MAX_BATCH_SIZE = 4096  # In positions. It bounds the memory for their policies.


class Agent:
    """A trained player of a Gymnasium environment.

    Pass `info["action_mask"]` as `action_mask` if the environment provides one.
    """

    def __init__(self, task: Environment, policy: Policy) -> None:
        self._action_space = task.actions
        self._policy = policy

    def _encode_inputs(
        self, observation: Any, action_mask: ArrayLike | None
    ) -> tuple[Array, Array]:
        observations = self._policy.encode([observation])
        masks = np.ones((1, self._action_space.size * self._action_space.is_discrete), np.bool_)
        if action_mask is None:
            action_mask = self._policy.usual_masks(observations)
        if action_mask is not None:
            masks[:] = action_mask
        return observations, masks

    def act(self, observation: Any, action_mask: ArrayLike | None = None) -> Any:
        """Return the greedy action, in the form that `env.step` takes."""
        actions = self._policy.actions(*self._encode_inputs(observation, action_mask))
        return self._action_space.decode(actions)[0]

    def q_values(self, observation: Any) -> Array:
        """Return one value for each discrete action, in the order of the action space."""
        q_values = self._policy.q_values(self._policy.encode([observation]))
        return _get_first_row(q_values, "action values")

    def value(self, observation: Any, action_mask: ArrayLike | None = None) -> float:
        values = self._policy.values(*self._encode_inputs(observation, action_mask))
        return float(_get_first_row(values, "values"))


def _get_first_row(batch: Array | None, description: str) -> Array:
    if batch is None:
        raise RandoriError(f"this run's algorithm has no {description} for an observation")
    return np.asarray(batch[0])


class BoardAgent:
    """Any PLAYER of a board game, for use from Python.

    A position is a string of moves in the game's notation, a `Position`, a state of `game`, or an
    OpenSpiel state. Use the agent in a `with` block, or call `close`, to end a `gtp:` engine early.
    """

    def __init__(self, spec: PlayerSpec, options: PlayerOptions, seed: int | None = None) -> None:
        self._factory = PlayerFactory([spec], options)
        self._seed = seed
        self._player = self._factory.create_player(0, self._create_rng())
        self._finalizer = weakref.finalize(self, self._player.close)
        self._resized_player: tuple[int, Player] | None = None  # With its simulation count.
        self.game = self._factory.game
        # The player that this agent is in a match.
        self.spec = replace(
            spec, env_section=self._factory.env_section, simulations=options.simulations
        )

    def __repr__(self) -> str:
        return f"<BoardAgent {self.spec.name} for {self.game.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def close(self) -> None:
        self._finalizer()

    def _create_rng(self) -> np.random.Generator:
        """Without a seed, a trained player's generator is derived from the seed of its run."""
        checkpoint = self._factory.specs[0].checkpoint
        if checkpoint and self._seed is None:
            return Config.from_dict(checkpoint.config).make_setup("player").rng
        return np.random.default_rng(self._seed or 0)

    def _get_player(self, simulations: int | None) -> Player:
        if simulations is None or simulations == self.spec.simulations:
            return self._player
        if not self.spec.checkpoint:
            raise RandoriError(f"simulations applies to a trained player, not to {self.spec.name}")
        if not (self._resized_player and self._resized_player[0] == simulations):
            player = self._factory.create_player(0, self._create_rng(), simulations=simulations)
            self._resized_player = simulations, player
        return self._resized_player[1]

    def parse_position(self, moves: str = "") -> Position:
        """Return the position after `moves`, which are in the game's notation."""
        return convert_position(self.game, moves)

    @overload
    def analyze(self, positions: str | Position, simulations: int | None = None) -> Analysis: ...

    @overload
    def analyze(self, positions: Any, simulations: int | None = None) -> Any: ...

    def analyze(self, positions: Any, simulations: int | None = None) -> Analysis | list[Analysis]:
        """Return what `randori analyze --json` prints: a dict for one position, or else a list."""
        player = self._get_player(simulations)
        is_one_state = isinstance(positions, np.ndarray) and positions.dtype.kind in "iuf"
        is_one_state = is_one_state and positions.ndim < 2
        if is_one_state or isinstance(positions, str) or not isinstance(positions, Iterable):
            position = require_player_turn(convert_position(self.game, positions))
            return _analyze_batch(player, [position])[0]
        # All positions are checked before the first search.
        converted_positions = list(itertools.starmap(self._convert_element, enumerate(positions)))
        return [
            analysis
            for batch in itertools.batched(converted_positions, MAX_BATCH_SIZE, strict=False)
            for analysis in _analyze_batch(player, batch)
        ]

    def _convert_element(self, index: int, source: object) -> Position:
        try:
            return require_player_turn(convert_position(self.game, source))
        except RandoriError as error:
            raise RandoriError(f"positions[{index}]: {error}") from error

    def act(self, observation: Any) -> str:
        """Return the name of the move that the player selects in one position."""
        return str(self.analyze(observation)["move"])

    def value(self, observation: Any) -> float:
        """Return the value for the player to move, or NaN if the player estimates none.

        It is from -1 to 1 or, in a game with scores, the expected final score.
        """
        position = require_player_turn(convert_position(self.game, observation))
        output = self._player.select_actions(*stack_positions(self._player, [position]))
        return float(output.values[0])


def _analyze_batch(player: Player, positions: Sequence[Position]) -> list[Analysis]:
    analyses = analyze_positions(player, positions)
    if None in analyses:
        raise RandoriError(NO_LEGAL_MOVE_ERROR)
    return cast(list[Analysis], analyses)


def load_agent(
    player: object, options: PlayerOptions, seed: int | None = None
) -> Agent | BoardAgent:
    """Load any argument of `load_player_spec`, or a run in a Gymnasium environment."""
    spec = load_player_spec(player)
    if spec.checkpoint and not (options.env_section or options.env_overrides):
        config = Config.from_dict(spec.checkpoint.config)
        if not config.env.has_opponents:
            return Agent(config.environment, config.create_policy(spec.checkpoint.weights))
    return BoardAgent(spec, options, seed)
