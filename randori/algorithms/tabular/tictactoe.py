"""Tic-tac-toe for a Q-table. Both players share it: a state is seen from the current player."""

import numpy as np

from randori.core.arrays import Array, Metrics
from randori.envs.batched_env import OTHER_PLAYER, TERMINAL, BatchedEnv, StepResult
from randori.games.rules import MOVER, ONGOING, RESULT, WON_BY
from randori.games.tictactoe import CELL_COUNT, TicTacToe
from randori.inference.batches import InferenceFunction

STATE_COUNT = 3**CELL_COUNT
LOGIT_SCALE = 20  # Converts action values to the prior logits of a search.
_POWERS_OF_THREE = 3 ** np.arange(CELL_COUNT)


def _encode_planes(planes: Array) -> tuple[Array, Array]:
    """Return each board's table row [n], which is its cells in base 3, and its mask [n, CELLS]."""
    cells = planes.reshape(-1, 3, CELL_COUNT).astype(np.int64)
    player_cells, opponent_cells, empty_cells = cells.transpose(1, 0, 2)
    state_indices = (player_cells + 2 * opponent_cells) @ _POWERS_OF_THREE
    return state_indices, empty_cells.astype(np.bool_, order="C")


def create_inference_function(table: Array) -> InferenceFunction:
    """Create a function whose logits are the scaled Q(s,a), and whose value is max Q(s,a)."""

    def evaluate_planes(planes: Array) -> tuple[Array, Array]:
        state_indices, masks = _encode_planes(planes)
        q_values = table[state_indices].astype(np.float32)
        return LOGIT_SCALE * q_values, q_values.max(axis=1, where=masks, initial=-1)

    return evaluate_planes


class TicTacToeBatchedEnv(BatchedEnv):
    """A batch of self-play games as environments. A winning move has reward 1, any other 0."""

    def __init__(self, game: TicTacToe, env_count: int) -> None:
        super().__init__(env_count)
        self._game = game
        self._states = game.start(env_count)  # int64 [env_count, state_size]
        self.observations, self.masks = _encode_planes(game.observe(self._states))

    def _step_envs(self, env_indices: Array, actions: Array) -> StepResult:
        states = self._states[env_indices]
        next_states = self._game.play(states, actions)
        has_ended = next_states[:, RESULT] != ONGOING
        has_won = next_states[:, RESULT] == WON_BY + states[:, MOVER]
        # A terminal observation is never used, so the reset one can take its place.
        next_states[has_ended] = self._game.start(1)
        self._states[env_indices] = next_states
        observations, masks = _encode_planes(self._game.observe(next_states))
        self.observations[env_indices] = observations
        self.masks[env_indices] = masks
        continuations = np.where(has_ended, TERMINAL, OTHER_PLAYER).astype(np.int8)
        return StepResult(observations, masks, has_won.astype(np.float32), continuations, has_ended)

    def pop_episode_metrics(self) -> tuple[int, Metrics]:
        game_count, means = super().pop_episode_metrics()
        if not game_count:
            return 0, {}
        return game_count, {
            "draws": 1 - means["exploring_return"],
            "game_length": means["episode_length"],
        }
