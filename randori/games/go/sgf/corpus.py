"""Recorded games as a data set: checked against the rules, with no duplicates, and compact."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.jit import managed_kernel
from randori.games.go import rules as go
from randori.games.go.game import Go
from randori.games.go.limits import is_valid_komi
from randori.games.go.replay import pack_moves, replay_moves
from randori.games.go.sgf.game_record import GameRecord, parse_sgf
from randori.games.go.sgf.sources import read_sources

HELD_OUT_FRACTION = 0.1


@managed_kernel
def _replay_to_positions(
    states: Array,
    moves: Array,
    starts: Array,
    setup_counts: Array,
    positions: Array,
    action_maps: Array,
) -> None:
    """Play `moves[starts[i] : positions[i]]` on `states[i]`, and set the player to move."""
    for row in range(len(states)):
        game_moves = moves[starts[row] : positions[row]]
        replay_moves(states[row], game_moves, setup_counts[row], action_maps[row])
        go.resume_game(states[row], moves[positions[row]] & 1)


class Examples(NamedTuple):
    """A batch of supervised training examples."""

    states: Array  # int64 [n, state_size]
    actions: Array  # int16 [n]: the move that was played in each state.
    outcomes: Array  # float32 [n]: for the player to move; NaN where there is no value target.


class Corpus(NamedTuple):
    """A set of recorded games, as flat arrays.

    A position is identified by the index in `moves` of the move that was played in it.
    """

    moves: Array  # int16 [moves]: 2 * action + player, with each game's setup stones first.
    starts: Array  # int64 [games]: the index in `moves` at which each game begins.
    setups: Array  # int16 [games]: the number of setup stones.
    komis: Array  # float32 [games]; NaN if unknown.
    outcomes: Array  # float32 [games]: for Black; NaN if unknown, or by time or forfeit.
    held_out: Array  # bool [games]

    def list_positions(self, game: Go, held_out: bool) -> Array:
        """Return the positions of one split in which a stone was played.

        Passes are excluded, since recorded players pass with dead stones on the board.
        """
        lengths = np.diff(self.starts, append=len(self.moves))
        is_move = np.arange(len(self.moves)) >= (self.starts + self.setups).repeat(lengths)
        is_in_split = (self.held_out == held_out).repeat(lengths)
        return np.flatnonzero(is_move & is_in_split & (self.moves >> 1 != game.pass_action))

    def build_examples(self, game: Go, positions: Array, symmetries: Array) -> Examples:
        """Replay each of `positions` [n] under the corresponding one of `symmetries` [n]."""
        game_indices = self.starts.searchsorted(positions, "right") - 1
        komis = self.komis[game_indices]
        action_maps = game.action_maps[symmetries]
        # An outcome is a value target only if the network knows the komi that decided it.
        is_komi_known = ~np.isnan(komis) if game.knows_komi else komis == game.komi
        states = game.start(len(positions))
        states[is_komi_known, go.HALF_KOMI] = 2 * komis[is_komi_known]
        starts = self.starts[game_indices]
        setup_counts = self.setups[game_indices]
        _replay_to_positions(states, self.moves, starts, setup_counts, positions, action_maps)
        actions, players = np.divmod(self.moves[positions], 2)
        transformed_actions = action_maps[np.arange(len(positions)), actions].astype(np.int16)
        player_outcomes = self.outcomes[game_indices] * (1 - 2 * players)
        outcomes = np.where(is_komi_known, player_outcomes, np.float32("nan"))
        return Examples(states, transformed_actions, outcomes)


class _PackedGame(NamedTuple):
    """One game's entries in the arrays of a `Corpus`."""

    moves: Array  # int16 [moves]
    setup_count: int
    komi: float
    outcome: float


def _pack_game(record: GameRecord) -> _PackedGame:
    komi = record.komi if record.komi is not None and is_valid_komi(record.komi) else np.nan
    winner = record.result.winner if record.result.is_on_board else None
    outcome = {"B": 1.0, "W": -1.0, "draw": 0.0, None: np.nan}[winner]
    return _PackedGame(pack_moves(record.setup + record.moves), len(record.setup), komi, outcome)


@cache
def _get_game(size: int) -> Go:
    return Go(size)


def _find_rule_violation(record: GameRecord) -> str | None:
    assert record.size
    game = _get_game(record.size)
    moves = pack_moves(record.setup + record.moves)
    if replay_moves(game.start(1)[0], moves, len(record.setup), game.action_maps[0]) < len(moves):
        return "an illegal move"
    return None if record.moves else "no moves"


def read_games(paths: Iterable[str | Path]) -> Iterator[tuple[str, GameRecord]]:
    """Yield every game with its file's name. A game with no `error` is legal under simple ko."""
    for name, data, error in read_sources(paths):
        records = [GameRecord(error=error)] if error else parse_sgf(data)
        for record in records:
            record.error = record.error or _find_rule_violation(record)
            yield name, record


def _hash_game(game: Go, packed_game: _PackedGame) -> int:
    """Return a hash that is equal for a game and all its symmetric images."""
    moves = packed_game.moves
    images = 2 * game.action_maps[:, moves >> 1] + (moves & 1)
    images[:, : packed_game.setup_count].sort()
    canonical_image = min(map(bytes, images))
    return int.from_bytes(hashlib.sha256(canonical_image).digest()[:8])


def describe_skipped(skip_counts: Counter[str]) -> str:
    return "; ".join(f"{count:,} for {reason}" for reason, count in skip_counts.most_common())


def load_corpus(paths: Sequence[str], game: Go) -> tuple[Corpus, Counter[str]]:
    """Return the usable games, and the number of games skipped for each reason."""
    games_by_hash: dict[int, _PackedGame] = {}
    skip_counts = Counter[str]()
    for _, record in read_games(paths):
        if record.size not in (None, game.size):
            skip_counts[f"another board size ({record.size}x{record.size})"] += 1
        elif record.error or all(action == game.pass_action for _, action in record.moves):
            skip_counts[record.error or "no moves"] += 1
        else:
            packed_game = _pack_game(record)
            game_hash = _hash_game(game, packed_game)
            if game_hash in games_by_hash:
                skip_counts["being a duplicate"] += 1
            else:
                games_by_hash[game_hash] = packed_game
    if not games_by_hash:
        cause = "it has no .sgf files"
        if skip_counts:
            cause = f"skipped {describe_skipped(skip_counts)}"
        raise RandoriError(f"no usable game of {game.name} in {', '.join(paths)}: {cause}")
    # Sorted by hash, so that neither file names nor archives change the held-out split.
    packed_games = [games_by_hash[game_hash] for game_hash in sorted(games_by_hash)]
    return _build_corpus(packed_games), skip_counts


def _build_corpus(packed_games: list[_PackedGame]) -> Corpus:
    game_count = len(packed_games)
    move_arrays, setup_counts, komis, outcomes = zip(*packed_games, strict=True)
    lengths = np.array([len(moves) for moves in move_arrays])
    held_out_count = max(round(HELD_OUT_FRACTION * game_count), min(1, game_count - 1))
    return Corpus(
        np.concatenate(move_arrays),
        lengths.cumsum() - lengths,
        np.array(setup_counts, np.int16),
        np.array(komis, np.float32),
        np.array(outcomes, np.float32),
        np.arange(game_count) < held_out_count,
    )
