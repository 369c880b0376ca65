"""Checks of the contract that every game must satisfy, run on random games."""

import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array
from randori.games.checked_rules import REPEAT_COUNT, BrokenGameError, CheckedRules, read_scores
from randori.games.game import Game
from randori.games.numba_diagnostics import enable_bounds_checks
from randori.games.object_adapter import MAX_ACTIONS, ObjectAdapter
from randori.games.rules import CHANCE, HEADER, MAX_PLAYERS, MOVER, ONGOING, PLY, RESULT

__all__ = ["REPEAT_COUNT", "BrokenGameError", "CheckResult", "check_game"]

MAX_IMAGE_CANDIDATES = 2000  # Sequences of outcomes to try, for the image of one under a symmetry.


class _Snapshot(NamedTuple):
    """What the search can read of one state."""

    status: list[float]  # The header and the scores.
    actions: Array  # int16 [k]: the legal actions or the outcomes; empty in a finished game.
    values: Array  # The planes at a player's turn; otherwise the outcomes' probabilities [k].


class _ContractChecker:
    """A player of random games that raises `BrokenGameError` at the first contract violation."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self._game = game
        self._rng = rng
        self._rules = CheckedRules(game, rng)
        self._check_condition = self._rules.check_condition
        self.capped_count = 0  # Games that reached max_moves unfinished.

    def check_attributes(self) -> None:
        game = self._game
        for name in ("rules", "state_size", "num_actions", "max_moves", "observation_shape"):
            self._check_condition(hasattr(game, name), f"the class must set {name}")
        self._check_condition(
            len(game.observation_shape) == 3, "observation_shape must be (planes, rows, columns)"
        )
        self._check_condition(
            game.player_count in range(1, MAX_PLAYERS + 1),
            f"player_count must be 1 to {MAX_PLAYERS}",
        )
        self._check_condition(
            game.has_scores or game.player_count == 2,
            "has_scores must be set unless player_count is 2",
        )
        self._check_condition(
            len(game.sides) == game.player_count, "there must be one name for each player"
        )
        self._check_condition(game.state_size >= HEADER, "state_size must be at least HEADER")
        self._check_condition(
            not game.has_scores or game.state_size >= HEADER + game.player_count,
            "with has_scores, state_size must be at least SCORES + player_count",
        )
        for name in ("num_actions", "num_outcomes"):
            self._check_condition(
                getattr(game, name) <= MAX_ACTIONS, f"{name} must be at most {MAX_ACTIONS:,}"
            )

    def start_game(self) -> Array:
        """Check the game's `start` method, and return the initial state."""
        game = self._game
        self._rules.history = []
        with self._rules.wrap_errors("start"):
            states = game.start(8)
        self._check_condition(
            states.shape == (8, game.state_size) and states.dtype == np.int64,
            "start(count) must return int64 [count, state_size]",
        )
        self._check_condition((states == game.start(1)).all(), "start depends on chance")
        self._check_condition(
            not states[:, [RESULT, PLY]].any(), "start must leave RESULT at ONGOING and PLY at 0"
        )
        state: Array = states[0]
        self._rules.check_status("start", state)
        return state

    def check_symmetry_maps(self) -> None:
        game = self._game
        with self._rules.wrap_errors("symmetries"):
            cell_maps = game.cell_maps
            action_maps = game.action_maps
        cell_count = game.observation_shape[1] * game.observation_shape[2]
        for maps, size in ((cell_maps, cell_count), (action_maps, game.num_actions)):
            self._check_condition(
                maps.shape == (len(cell_maps), size)
                and (np.sort(maps) == np.arange(size)).all()
                and (maps[0] == np.arange(size)).all(),
                "each symmetry must be a permutation of cells and of actions, the identity first",
            )

    def _is_ongoing(self, state: Array) -> bool:
        return bool(state[RESULT] == ONGOING and state[PLY] < self._game.max_moves)

    def _is_chance(self, state: Array) -> bool:
        return self._is_ongoing(state) and state.item(MOVER) == CHANCE

    def _take_snapshot(self, state: Array) -> _Snapshot:
        status = [*state[:HEADER].tolist(), *read_scores(self._game, state).tolist()]
        if not self._is_ongoing(state):
            return _Snapshot(status, np.zeros(0, np.int16), np.zeros(0))
        actions = self._rules.list_legal_actions(state)
        if state[MOVER] == CHANCE:
            return _Snapshot(status, actions, self._rules.get_probabilities(state, actions))
        return _Snapshot(status, actions, self._rules.encode_observation(state))

    def _find_difference(self, snapshot: _Snapshot, state: Array, symmetry: int) -> str | None:
        """Describe how `state` differs from the image of `snapshot` under `symmetry`."""
        image = self._take_snapshot(state)
        if image.status != snapshot.status:
            return "a different MOVER or RESULT, or different scores"
        if not self._is_ongoing(state):
            return None
        if state[MOVER] == CHANCE:
            has_same_outcomes = np.array_equal(image.actions, snapshot.actions)
            is_equal = has_same_outcomes and np.array_equal(image.values, snapshot.values)
            return None if is_equal or symmetry else "different outcomes"
        expected_actions = np.sort(self._game.action_maps[symmetry][snapshot.actions])
        if not np.array_equal(image.actions, expected_actions):
            return "different legal moves"
        planes = image.values.reshape(len(image.values), -1)[:, self._game.cell_maps[symmetry]]
        return (
            None if np.array_equal(planes.ravel(), snapshot.values.ravel()) else "different planes"
        )

    def _play_random_game(self) -> list[_Snapshot]:
        """Return a snapshot of each state, including the last. `history` then has the actions."""
        rules = self._rules
        state = self.start_game()
        snapshots = [self._take_snapshot(state)]
        while self._is_ongoing(state):
            _, actions, values = snapshots[-1]
            if state[MOVER] == CHANCE:
                action = int(self._rng.choice(actions, p=values / values.sum()))
            else:
                rules.check_cache_key(state, values)
                rules.check_playout_action(state, actions)
                rules.check_proofs(state, actions)
                action = int(self._rng.choice(actions))
            rules.check_notation(state, action)
            rules.check_display(state)
            next_state = rules.get_next_state(state, action)
            if isinstance(self._game, ObjectAdapter):
                self._check_condition(
                    not self._find_difference(snapshots[-1], state, 0),
                    "a move changed the original position; copy must not share mutable fields",
                )
            state = next_state
            rules.history.append(action)
            snapshots.append(self._take_snapshot(state))
        rules.check_display(state)
        if state[RESULT] == ONGOING:
            self._check_condition(
                not self._game.has_move_cap,
                f"has_move_cap is set, but play passes max_moves ({self._game.max_moves})",
            )
            self.capped_count += 1
        return snapshots

    def _generate_chance_results(self, state: Array, outcomes: list[int]) -> Iterator[Array]:
        """Yield the state after each sequence of `len(outcomes)` outcomes, `outcomes` first."""
        if not outcomes:
            yield state
        elif self._is_chance(state):
            candidates = self._rules.list_legal_actions(state).tolist()
            for outcome in sorted(candidates, key=lambda candidate: candidate != outcomes[0]):
                next_state = self._rules.get_next_state(state, outcome)
                yield from self._generate_chance_results(next_state, outcomes[1:])

    def _check_image(self, actions: list[int], snapshots: list[_Snapshot], symmetry: int) -> None:
        """Replay a game under `symmetry`, and compare its states with `snapshots`.

        A symmetry does not map outcomes, so those with the transformed result are searched for.
        """
        prefix = f"symmetry {symmetry} is false: the transformed game has"
        if symmetry == 0:  # The identity.
            prefix = "the rules depend on chance or on hidden state: the same moves gave"
        state = self.start_game()
        while True:
            ply = state.item(PLY)
            self._rules.history = actions[:ply]
            difference = self._find_difference(snapshots[ply], state, symmetry)
            self._check_condition(not difference, f"{prefix} {difference}")
            if ply == len(actions):
                return
            if state[MOVER] != CHANCE:
                action = self._game.action_maps[symmetry, actions[ply]]
                state = self._rules.get_next_state(state, action)
            elif symmetry == 0:
                state = self._rules.get_next_state(state, actions[ply])
            elif self._game.has_hidden_information:
                return  # One player's planes do not identify the outcomes.
            else:
                end = ply + 1
                while end < len(actions) and snapshots[end].status[MOVER] == CHANCE:
                    end += 1
                candidates = self._generate_chance_results(state, actions[ply:end])
                for state in itertools.islice(candidates, MAX_IMAGE_CANDIDATES):
                    if not self._find_difference(snapshots[end], state, symmetry):
                        break
                else:
                    is_search_truncated = next(candidates, None) is not None
                    self._check_condition(is_search_truncated, f"{prefix} no matching outcome")
                    return

    def check_random_game(self, symmetry: int) -> int:
        """Play a random game, and then its image under `symmetry`; return its move count."""
        snapshots = self._play_random_game()
        actions = self._rules.history
        if isinstance(self._game, ObjectAdapter):
            self._game.clear_caches()  # So that the replay creates its objects again.
        self._check_image(actions, snapshots, symmetry)
        self._rules.check_playout(self.start_game())
        return len(actions)


class CheckResult(NamedTuple):
    """Statistics of the random games that `check_game` played."""

    lengths: list[int]  # The move count of each game.
    capped_count: int  # Games that reached `max_moves` unfinished, and so were drawn.


def check_game(game: Game, games: int, seconds: float, rng: np.random.Generator) -> CheckResult:
    """Play random games, and raise `BrokenGameError` at the first contract violation.

    It stops after `games` games or after `seconds`, but plays at least one game per symmetry.
    """
    checker = _ContractChecker(game, rng)
    checker.check_attributes()
    enable_bounds_checks(game)
    checker.start_game()
    checker.check_symmetry_maps()
    lengths: list[int] = []
    symmetry_count = len(game.action_maps)
    deadline = np.inf
    while len(lengths) < symmetry_count or (len(lengths) < games and time.monotonic() < deadline):
        lengths.append(checker.check_random_game(len(lengths) % symmetry_count))
        # The time limit starts after the first game, which includes compilation.
        deadline = min(deadline, time.monotonic() + seconds)
    if checker.capped_count == len(lengths) and not game.is_built_in:
        raise BrokenGameError(
            f"the game never ends: all {len(lengths)} random games "
            f"reached max_moves ({game.max_moves}) unfinished"
        )
    return CheckResult(lengths, checker.capped_count)
