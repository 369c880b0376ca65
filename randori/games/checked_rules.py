"""Calls a game's rules one state at a time, and checks each result against the contract."""

import contextlib
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.numba_diagnostics import NUMBA_ERRORS, describe_numba_error
from randori.games.object_game import GameStateError
from randori.games.rules import (
    CHANCE,
    DRAW,
    DRAWN,
    LOSS,
    MOVER,
    NO_ACTION,
    ONGOING,
    PLY,
    RESULT,
    SCORED,
    SCORES,
    UNPROVEN,
    WIN,
    WON_BY,
)

REPEAT_COUNT = 3  # Each rule is called this many times, to detect nondeterminism.
PROBABILITY_TOLERANCE = 1e-6


class BrokenGameError(RandoriError):
    """A violation of the game contract."""


def read_scores(game: Game, state: Array) -> Array:
    """Return float64 [player_count], or an empty array for a game without scores."""
    return state[SCORES : SCORES + game.player_count * game.has_scores].view(np.float64)


class CheckedRules:
    """A game's rules, which raise `BrokenGameError` at the first contract violation."""

    def __init__(self, game: Game, rng: np.random.Generator) -> None:
        self._game = game
        self._rng = rng
        self.history: list[int] = []  # The actions that led to the current state, for messages.
        # For each cache key: the hash of the planes, and the action history, of its first state.
        self._observations_by_key: dict[int, tuple[int, list[int]]] = {}

    def check_condition(self, condition: Any, message: str) -> None:
        if not condition:
            location = f"after the actions {self.history}" if self.history else "at the start"
            raise BrokenGameError(f"{message}, {location}")

    @contextlib.contextmanager
    def wrap_errors(self, name: str) -> Iterator[None]:
        """Convert an exception of the game's function `name` to a `BrokenGameError`."""
        try:
            yield
        except BrokenGameError:
            raise
        except GameStateError as error:
            self.check_condition(False, str(error))
        except NUMBA_ERRORS as error:
            reason = describe_numba_error(error)
            raise BrokenGameError(f"Numba cannot compile {name}: {reason}") from error
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            location = ""
            if Path(frame.filename).parent != Path(__file__).parent:
                location = f" ({Path(frame.filename).name}:{frame.lineno})"
            failure = "used an index out of bounds" if isinstance(error, IndexError) else "raised"
            self.check_condition(False, f"{name} {failure}: {error!r}{location}")

    def _call_pure_rule(self, name: str, state: Array, *arguments: Array) -> Any:
        """Call the rule `name`, and check that it is deterministic and leaves `state` unchanged.

        Returns the rule's return value, followed by the copies of `arguments` that it wrote to.
        """
        results = []
        for _ in range(REPEAT_COUNT):
            state_copy = state.copy()
            outputs = [argument.copy() for argument in arguments]
            with self.wrap_errors(name):
                return_value = getattr(self._game.rules, name)(state_copy, *outputs)
            self.check_condition(
                (state_copy == state).all(), f"{name} mutated its input state; only play may"
            )
            results.append((return_value, [output.tobytes() for output in outputs]))
        self.check_condition(
            results[1:] == results[:-1], f"{name} depends on chance or on hidden state"
        )
        return return_value, *outputs

    def list_legal_actions(self, state: Array) -> Array:
        """Return the legal actions, or the outcomes of a chance state."""
        game = self._game
        count, buffer = self._call_pure_rule("legal", state, np.zeros(game.max_legal, np.int16))
        self.check_condition(
            isinstance(count, int | np.integer), "legal must return the number of legal actions"
        )
        self.check_condition(
            count > 0, "there is no legal move in an unfinished game; end it or add a pass"
        )
        actions: Array = buffer[:count]
        is_chance = state[MOVER] == CHANCE
        limit = game.num_outcomes if is_chance else game.num_actions
        if count > game.max_legal or not 0 <= actions.min() <= actions.max() < limit:
            noun = "an outcome" if is_chance else "an action"
            self.check_condition(False, f"legal listed {noun} out of bounds, in {actions.tolist()}")
        self.check_condition(
            (np.diff(actions) > 0).all(), "legal must list each action once, in ascending order"
        )
        return actions

    def get_probabilities(self, state: Array, outcomes: Array) -> Array:
        uniform = np.full(len(outcomes), 1 / len(outcomes))
        probabilities: Array = self._call_pure_rule("chance", state, outcomes, uniform)[2]
        self.check_condition(
            (probabilities >= 0).all(), "chance wrote a probability that is negative or NaN"
        )
        total = probabilities.sum()
        self.check_condition(
            abs(total - 1) <= PROBABILITY_TOLERANCE,
            f"the probabilities of the outcomes sum to {total:.7g}, not to 1",
        )
        return probabilities

    def encode_observation(self, state: Array) -> Array:
        zeros = np.zeros(self._game.observation_shape, np.float32)
        planes: Array = self._call_pure_rule("observe", state, zeros)[1]
        self.check_condition(np.isfinite(planes).all(), "observe wrote a NaN or an infinity")
        return planes

    def check_status(self, name: str, state: Array) -> None:
        """Check the MOVER, RESULT and scores that the function `name` has left in `state`."""
        game = self._game
        last_player = game.player_count - 1
        players = f"0 {'or' if last_player == 1 else 'to'} {last_player}" if last_player else "0"
        self.check_condition(
            0 <= state[MOVER] <= last_player or (game.has_chance and state[MOVER] == CHANCE),
            f"{name} must leave state[MOVER] at {players}, or at CHANCE if num_outcomes is set",
        )
        self._check_result(name, state)

    def _check_result(self, name: str, state: Array) -> None:
        if not self._game.has_scores:
            self.check_condition(
                state[RESULT] in (ONGOING, WON_BY, WON_BY + 1, DRAWN),
                f"{name} must leave state[RESULT] at ONGOING, WON_BY + the winner, or DRAWN",
            )
            return
        self.check_condition(
            state[RESULT] in (ONGOING, SCORED, DRAWN),
            f"with has_scores, {name} must leave state[RESULT] at ONGOING or SCORED",
        )
        scores = read_scores(self._game, state)
        # The bits of a small integer are those of a subnormal float64, or of a NaN if negative.
        is_normal = np.isfinite(scores) & (np.abs(scores) >= np.finfo(np.float64).tiny)
        # A thread that flushes subnormals, as a learner's does, compares them as equal to zero.
        is_zero = np.abs(scores).view(np.int64) == 0
        self.check_condition(
            (is_normal | is_zero).all(),
            f"{name} left an invalid score; write finite scores with add_score or set_score",
        )

    def get_next_state(self, state: Array, action: int) -> Array:
        next_states = [state.copy() for _ in range(REPEAT_COUNT)]
        with self.wrap_errors(f"play({action})"):
            return_values = [self._game.rules.play(copy, int(action)) for copy in next_states]
        next_state = next_states[0]
        self.check_condition(
            return_values[0] is None, "play must change the state in place, and return None"
        )
        self.check_condition(
            (next_state == next_states).all(),
            f"play({action}) depends on chance or on hidden state",
        )
        self.check_condition(next_state[PLY] == state[PLY] + 1, "play must add 1 to state[PLY]")
        self.check_status("play", next_state)
        return next_state

    def check_cache_key(self, state: Array, planes: Array) -> None:
        key = self._call_pure_rule("key", state)[0]
        self.check_condition(isinstance(key, int | np.integer), "key must return an integer")
        planes_hash = hash(planes.tobytes())
        expected_hash, first_history = self._observations_by_key.setdefault(
            int(key), (planes_hash, list(self.history))
        )
        if planes_hash != expected_hash:
            self.check_condition(
                False,
                f"the cache key omits state: it equals the key after {first_history}, "
                "but the planes differ",
            )

    def _create_rng_state(self) -> Array:
        return self._rng.integers(2**63, size=1, dtype=np.uint64)

    def check_playout_action(self, state: Array, legal_actions: Array) -> None:
        with self.wrap_errors("playout_move"):
            action = self._game.rules.playout_move(state.copy(), self._create_rng_state())
        self.check_condition(
            action == NO_ACTION or action in legal_actions,
            f"playout_move returned the illegal action {action}",
        )

    def check_playout(self, state: Array) -> None:
        final_state = state.copy()
        with self.wrap_errors("playout"):
            self._game.rules.playout(final_state, self._create_rng_state())
        self._check_result("playout", final_state)

    def check_proofs(self, state: Array, legal_actions: Array) -> None:
        """Verify one of the proofs of `Rules.foresee`, chosen at random, by playing its action."""
        unproven = np.full(len(legal_actions), UNPROVEN, np.int8)
        proofs = self._call_pure_rule("foresee", state, legal_actions, unproven)[2]
        proven_indices = np.flatnonzero(proofs != UNPROVEN)
        if not len(proven_indices):
            return
        self.check_condition(not self._game.has_scores, "a game with scores cannot have foresee")
        index = self._rng.choice(proven_indices)
        next_state = self.get_next_state(state, legal_actions[index])
        player = state[MOVER]
        reachable_results = {next_state[RESULT]}
        if proofs[index] == LOSS and next_state[RESULT] == ONGOING:
            reply_results = {
                self.get_next_state(next_state, reply)[RESULT]
                for reply in self.list_legal_actions(next_state)
            }
            # Unless the opponent selects the reply, every reply must lose.
            if next_state[MOVER] == 1 - player or len(reply_results) == 1:
                reachable_results = reply_results
        results_by_proof = {WIN: WON_BY + player, DRAW: DRAWN, LOSS: WON_BY + 1 - player}
        self.check_condition(
            results_by_proof.get(proofs[index]) in reachable_results,
            f"foresee gave a wrong proof for action {legal_actions[index]}",
        )

    def check_notation(self, state: Array, action: int) -> None:
        game = self._game
        is_chance = state[MOVER] == CHANCE
        with self.wrap_errors("outcome_name" if is_chance else "move_name"):
            name = game.name_at(state, action)
            round_trips = game.split_moves(name) == [name] and game.parse_at(state, name) == action
        noun = "outcome" if is_chance else "action"
        self.check_condition(
            round_trips, f"the name {name!r} of {noun} {action} must be unique, and one word"
        )

    def check_display(self, state: Array) -> None:
        """Check the text of `state`, and with hidden information each player's view of it."""
        game = self._game
        with self.wrap_errors("show"):
            text = game.show(state)
        self.check_condition(isinstance(text, str), "show must return a str")
        for player in range(game.player_count if game.has_hidden_information else 0):
            with self.wrap_errors("show_to"):
                text = game.show_to(state, player)
            self.check_condition(isinstance(text, str), "a player's view must be a str")
            if state[RESULT] == ONGOING:
                with self.wrap_errors("is_move_visible"):
                    is_visible: object = game.is_move_visible(state, player)
                self.check_condition(is_visible in (False, True), "is_move_visible must be a bool")
