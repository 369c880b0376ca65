"""Converts the observations and actions of a PettingZoo environment's agents to a game's."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.object_adapter import MAX_ACTIONS
from randori.games.rules import MAX_PLAYERS

MASK_KEY = "action_mask"  # In a Dict observation, or in `info`.
OBSERVATION_KEY = "observation"


def _has_mask_entry(space: Space[Any]) -> bool:
    return isinstance(space, spaces.Dict) and space.keys() == {MASK_KEY, OBSERVATION_KEY}


class AgentSpaces:
    """The spaces of all agents. Smaller ones are padded, and an observation ends with its seat.

    If all agents see an array of one shape, (rows, columns) or (rows, columns, channels), it
    remains a board. Any other observation is flattened.
    """

    def __init__(self, env: Any, name: str) -> None:
        self.agents = list(getattr(env, "possible_agents", ()))
        if not 1 <= len(self.agents) <= MAX_PLAYERS:
            raise RandoriError(
                f"{name} cannot be trained: it has {len(self.agents)} possible_agents, "
                f"and a game has 1 to {MAX_PLAYERS} players"
            )
        self._action_spaces = [env.action_space(agent) for agent in self.agents]
        for space in self._action_spaces:
            if not (isinstance(space, spaces.Discrete) and space.n <= MAX_ACTIONS):
                raise RandoriError(
                    f"{name} cannot be trained: its actions must be Discrete, with at most "
                    f"{MAX_ACTIONS:,} values, not {space!s:.60}"
                )
        self.action_count = max(int(space.n) for space in self._action_spaces)

        full_spaces = [env.observation_space(agent) for agent in self.agents]
        self._is_nested = list(map(_has_mask_entry, full_spaces))
        self._spaces = [
            space[OBSERVATION_KEY] if _has_mask_entry(space) else space for space in full_spaces
        ]
        if not all(space.is_np_flattenable for space in self._spaces):
            raise RandoriError(f"{name} cannot be trained: its observations have no fixed size")
        shape = self._spaces[0].shape or ()
        self._is_board = len(shape) in (2, 3) and all(
            isinstance(space, spaces.Box) and space.shape == shape for space in self._spaces
        )
        seat_count = len(self.agents)
        if self._is_board:
            rows, columns, channel_count = (*shape, 1)[:3]
            self.observation_shape = channel_count + seat_count, rows, columns
        else:
            self.observation_shape = 1, 1, max(map(spaces.flatdim, self._spaces)) + seat_count

    def get_visible_value(self, observation: Any, player: int) -> Any:
        """Return `observation` without its action mask."""
        return observation[OBSERVATION_KEY] if self._is_nested[player] else observation

    def encode_observation(self, observation: Any, player: int, planes: Array) -> None:
        """Write `observation` to the zeroed `planes`."""
        value = self.get_visible_value(observation, player)
        seat_count = len(self.agents)
        if self._is_board:
            planes[:-seat_count] = np.atleast_3d(value).transpose(2, 0, 1)
            planes[player - seat_count] = 1
        else:
            vector = np.asarray(spaces.flatten(self._spaces[player], value))
            planes[0, 0, : len(vector)] = vector
            planes[0, 0, player - seat_count] = 1

    def list_legal_actions(self, observation: Any, info: dict[str, Any], player: int) -> list[int]:
        is_in_observation = isinstance(observation, dict) and MASK_KEY in observation
        mask = observation[MASK_KEY] if is_in_observation else info.get(MASK_KEY)
        action_count = int(self._action_spaces[player].n)
        if mask is None:
            return list(range(action_count))
        if np.shape(mask) != (action_count,):
            raise ValueError(f"the action mask has shape {np.shape(mask)}, not ({action_count},)")
        actions: list[int] = np.asarray(mask).nonzero()[0].tolist()
        if not actions:
            raise ValueError(f"the action mask of {self.agents[player]} allows no action")
        return actions

    def decode_action(self, action: int, player: int) -> int:
        return action + int(self._action_spaces[player].start)
