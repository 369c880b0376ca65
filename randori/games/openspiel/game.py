"""An OpenSpiel game as a `Game`. Actions and chance outcomes keep OpenSpiel's numbers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.jit import sample_integer
from randori.core.settings import PositiveInt
from randori.games.object_adapter import HISTORY_HASH, ObjectAdapter
from randori.games.openspiel import backgammon
from randori.games.openspiel.loading import has_sampled_chance, import_pyspiel, load_game
from randori.games.openspiel.observers import create_observer
from randori.games.openspiel.seeds import SEED_BASE, SEED_DIGIT_COUNT, SeedState
from randori.games.rules import CHANCE, ONGOING, RESULT

# OpenSpiel's own playouts know no move cap, so they serve games up to this multiple of it.
MAX_NATIVE_PLAYOUT_RATIO = 4
# A factor on the number of chance nodes that a game declares, since some games have more.
CHANCE_PLY_MARGIN = 4


class OpenSpiel(ObjectAdapter):
    """An adapter for an OpenSpiel game.

    Player 0 is the one who moves first, unless chance decides that. Simultaneous moves are turns
    that the other players cannot see. A game that is unfinished after `move_cap` moves is drawn.
    """

    non_rule_settings = frozenset({"planes"})

    def __init__(
        self,
        id: str,
        kwargs: dict[str, Any],
        move_cap: PositiveInt,
        planes: Literal["board", "tensor"] = "board",
        ignore_margin: bool = False,
    ) -> None:
        self._pyspiel = import_pyspiel()
        game = load_game(id, kwargs)
        game_type = game.get_type()
        is_simultaneous = game_type.dynamics.name == "SIMULTANEOUS"
        self.spiel_game = self._pyspiel.convert_to_turn_based(game) if is_simultaneous else game
        self.name = f"openspiel:{game}".removesuffix("()")
        self.player_count = game.num_players()
        self.num_actions = game.num_distinct_actions()
        self.has_hidden_information = game_type.information.name != "PERFECT_INFORMATION" or (
            is_simultaneous and self.player_count > 1
        )

        self.is_zero_sum = game_type.utility.name in ("ZERO_SUM", "CONSTANT_SUM")
        has_rewards = game_type.reward_model.name == "REWARDS"
        allows_proofs = (
            self.player_count == 2 and self.is_zero_sum and not self.has_hidden_information
        )
        has_margin = has_rewards or (game.min_utility(), game.max_utility()) != (-1, 1)
        self._ignores_margin = ignore_margin and allows_proofs and has_margin
        self.has_scores = not allows_proofs or (has_margin and not ignore_margin)

        self._has_compiled_playouts = self.name == "openspiel:backgammon"  # With no parameters.
        self.has_seed_outcomes = has_sampled_chance(game)
        self._set_move_limits(move_cap, self.player_count if is_simultaneous else 1)
        initial_state = self.spiel_game.new_initial_state()
        self._number_players(first_player_id=max(initial_state.current_player(), 0))

        self.observer = create_observer(
            game, self.spiel_game, self.has_hidden_information, planes == "board"
        )
        plane_count, rows, columns = self.observer.shape
        self._tensor_plane_count = plane_count
        self.observation_shape = plane_count + self.player_count, rows, columns
        self._latest_names: tuple[int | None, dict[int, str]] = None, {}
        initial_object = SeedState(game) if self.has_seed_outcomes else initial_state
        super().__init__(initial_object, has_rewards and self.has_scores)

    def _set_move_limits(self, move_cap: int, turns_per_move: int) -> None:
        """Set `max_moves` and `num_outcomes`. `move_cap` counts a simultaneous move once."""
        game = self.spiel_game
        turn_cap = move_cap * turns_per_move
        self._is_truncated = game.max_game_length() > turn_cap
        self._has_native_playouts = game.max_game_length() <= MAX_NATIVE_PLAYOUT_RATIO * turn_cap
        self.max_moves = min(game.max_game_length(), turn_cap)
        if self.has_seed_outcomes:
            self.num_outcomes = SEED_BASE
            self.max_moves += SEED_DIGIT_COUNT
        elif game.get_type().chance_mode.name != "DETERMINISTIC":
            self.num_outcomes = game.max_chance_outcomes()
            chance_ply_count = CHANCE_PLY_MARGIN * game.max_chance_nodes_in_history()
            self._is_truncated |= chance_ply_count > move_cap
            self.max_moves += min(chance_ply_count, move_cap)

    def _number_players(self, first_player_id: int) -> None:
        player_ids = range(self.player_count)
        # OpenSpiel's id of each player.
        self.spiel_players = (*player_ids[first_player_id:], *player_ids[:first_player_id])
        self._players_by_id: dict[int, int | None] = {
            int(self._pyspiel.PlayerId.CHANCE): CHANCE,
            int(self._pyspiel.PlayerId.TERMINAL): None,
            **{player_id: player for player, player_id in enumerate(self.spiel_players)},
        }

    @property
    def can_be_capped(self) -> bool:
        return bool(self._is_truncated)

    def select_rule_settings(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """Omit `ignore_margin` where it has no effect."""
        settings = dict(super().select_rule_settings(arguments))
        if not self._ignores_margin:
            settings.pop("ignore_margin", None)
        return settings

    def convert_spiel_state(self, spiel_state: Any) -> Array:
        """Return the state that corresponds to a `pyspiel.State` of `spiel_game`."""
        if self.has_seed_outcomes:
            raise RandoriError(f"a state of {self.name} does not record its deal")
        actions = np.array(spiel_state.history(), np.int64)
        states = self.start(1)
        if len(self.replay(states, np.array([len(actions)]), actions)) < len(actions):
            raise RandoriError(f"the state is not of {self.name}, or is beyond env.move_cap")
        state: Array = states[0]
        return state

    def _copy_object(self, position: Any) -> Any:
        return position.clone()

    def _apply_action(self, position: Any, action: int) -> Any:
        if type(position) is SeedState:
            return position.append_digit(action)
        position.apply_action(action)
        return position

    def _get_player(self, position: Any) -> int | None:
        return self._players_by_id[position.current_player()]

    def _get_scores(self, position: Any) -> Sequence[float]:
        return self._order_returns(position.returns())

    def _order_returns(self, returns: Sequence[float]) -> list[float]:
        return [returns[player_id] for player_id in self.spiel_players]

    def _list_actions(self, position: Any) -> Sequence[int]:
        actions: list[int] = position.legal_actions()
        return actions

    def _get_distribution(self, position: Any) -> Mapping[int, float]:
        distribution: dict[int, float] = {}
        for outcome, probability in position.chance_outcomes():
            if probability > 0:  # Some games list impossible outcomes, or repeat one.
                distribution[outcome] = distribution.get(outcome, 0) + probability
        return distribution

    def _encode_object(self, position: Any, player: int, planes: Array) -> None:
        """Write OpenSpiel's planes, and then a one-hot encoding of `player`, in reverse order."""
        tensor = self.observer.encode_state(position, self.spiel_players[player])
        planes[: self._tensor_plane_count] = tensor
        planes[-1 - player] = 1

    def _run_playout(self, state: Array, rng_state: Array) -> None:
        if self.has_seed_outcomes or not self._has_native_playouts:
            super()._run_playout(state, rng_state)
            return
        play_to_end = backgammon.run_playout if self._has_compiled_playouts else self._run_bots
        returns = play_to_end(self.get_object(state).clone(), rng_state)
        self._write_result(self._order_returns(returns), state)

    def _run_bots(self, spiel_state: Any, rng_state: Array) -> list[float]:
        """Play `spiel_state` to its end with OpenSpiel's random bots, and return its returns."""
        seed = int(sample_integer(rng_state, 2**30))
        bots = [
            self._pyspiel.make_uniform_random_bot(player_id, seed + 1 + player_id)
            for player_id in range(self.player_count)
        ]
        returns: list[float] = self._pyspiel.evaluate_bots(spiel_state, bots, seed)
        return returns

    def _get_names(self, state: Array) -> dict[int, str]:
        """Return a unique word for each legal action or outcome of `state`."""
        history_hash = state.item(HISTORY_HASH)
        if self._latest_names[0] == history_hash:
            return self._latest_names[1]
        position = self.get_object(state)
        names = {
            action: re.sub(r"[\s,]+", "_", position.action_to_string(action).strip())
            for action in self.list_options(state)
        }
        counts = Counter(names.values())
        for action, name in names.items():
            if counts[name] > 1 or not name:
                names[action] = f"{name}#{action}"
        self._latest_names = history_hash, names
        return names

    def name_at(self, state: Array, action: int) -> str:
        names = self._get_names(state) if state[RESULT] == ONGOING else {}
        return names.get(action, str(action))

    def parse_at(self, state: Array, name: str) -> int:
        """Parse OpenSpiel's name for an action or an outcome, or else its number."""
        names = self._get_names(state) if state[RESULT] == ONGOING else {}
        actions_by_name = {action_name: action for action, action_name in names.items()}
        return actions_by_name[name] if name in actions_by_name else super().parse_at(state, name)

    def show(self, state: Array) -> str:
        return str(self.get_object(state)).rstrip()

    def show_to(self, state: Array, player: int) -> str:
        """Return OpenSpiel's string for `player`, if the game has hidden information."""
        position = self.get_object(state)
        if not self.has_hidden_information or type(position) is SeedState:
            return self.show(state)
        game_type = self.spiel_game.get_type()
        player_id = self.spiel_players[player]
        text: str = ""
        if game_type.provides_information_state_string:
            text = position.information_state_string(player_id)
        elif game_type.provides_observation_string:
            text = position.observation_string(player_id)
        return text.rstrip()
