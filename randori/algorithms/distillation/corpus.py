"""Recorded games as flat arrays, from which any selection of games is read as an `Experience`.

The arrays are those of `pack_games`, concatenated, with the start of each game's moves and policy
entries. They may be memory-mapped, so nothing here reads a whole array into memory.
"""

import numpy as np

from randori.algorithms.base import Experience
from randori.algorithms.zero.experience import ADJUDICATED_KEY, GAME_DTYPE, pack_games
from randori.core.arrays import Array, Arrays
from randori.games.game import Game

_MOVE_KEYS = "actions", "values", "random", "policy_sizes"
_POLICY_KEYS = "policy_actions", "policy_weights"


class CorpusPacker:
    """The converter of successive batches of games to rows of the corpus's arrays."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._totals = {"move_ends": 0, "policy_ends": 0, "target_ends": 0, "self_play_ends": 0}

    def pack_batch(self, moves: Array, games: Array, is_self_play: Array) -> Arrays:
        """`moves` and `games` are as for `pack_games`, and no game may be empty."""
        arrays = pack_games(self._game, moves, games).arrays
        starts = games["lengths"].cumsum() - games["lengths"]
        counts = {
            "move_ends": games["lengths"],
            "policy_ends": np.add.reduceat(arrays["policy_sizes"], starts, dtype=np.int64),
            "target_ends": np.add.reduceat(arrays["policy_sizes"] > 0, starts, dtype=np.int64),
            "self_play_ends": is_self_play,
        }
        for name, game_counts in counts.items():  # Each array is a running total over the games.
            arrays[name] = self._totals[name] + game_counts.cumsum(dtype=np.int64)
            self._totals[name] = int(arrays[name][-1])
        return arrays


def _list_row_indices(ends: Array, game_indices: Array) -> Array:
    """Concatenate the row ranges of the games, where `ends` [games] has the end of each range."""
    starts = np.where(game_indices > 0, ends[game_indices - 1], 0)
    ranges = zip(starts, ends[game_indices], strict=True)
    return np.concatenate([np.arange(start, end) for start, end in ranges])


class Corpus:
    """A reader of the arrays that `CorpusPacker` produced."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self.game_count = len(arrays["lengths"])
        self.target_count = int(arrays["target_ends"][-1])  # The positions with a policy target.
        self.is_self_play = int(arrays["self_play_ends"][-1]) == self.game_count

    def select_games(self, game_indices: Array) -> Experience:
        source = self._arrays
        move_indices = _list_row_indices(source["move_ends"], game_indices)
        policy_indices = _list_row_indices(source["policy_ends"], game_indices)
        arrays = {
            **{name: source[name][game_indices] for name in GAME_DTYPE.names or ()},
            **{name: source[name][move_indices] for name in _MOVE_KEYS},
            **{name: source[name][policy_indices] for name in _POLICY_KEYS},
            ADJUDICATED_KEY: np.ones(len(game_indices), np.bool_),
        }
        return Experience(int(np.count_nonzero(arrays["policy_sizes"])), len(game_indices), arrays)
