"""What an interactive game needs: a description of its ending, and a PLAYER's analysis."""

from collections.abc import Callable, Sequence
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from randori.arena.analysis import NO_LEGAL_MOVE_ERROR, require_player_turn
from randori.arena.player import RESIGNED, Player, SamplingPlayer, SearchPlayer
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.capabilities import FinalScore, Referee
from randori.games.game import Game
from randori.games.history import MoveHistory
from randori.games.position import Position, find_winner
from randori.games.rules import MOVER, NO_ACTION, ONGOING, RESULT

MAX_VARIATION_PLIES = 12


class GameEnding(NamedTuple):
    """The outcome of a finished game, for display."""

    winner: int | None  # None for a draw, or if several players share the highest score.
    text: str
    # The other fields are set only if the game has a referee.
    lead: float | None = None  # Player 0's.
    removed_cells: Sequence[int] = ()  # The cells whose pieces were removed before scoring.
    owners: Sequence[int] = ()  # As in `PointCount`.


class PositionAnalysis(NamedTuple):
    """A player's move in one position, with the statistics of its search, if it has one."""

    action: int | None  # None if an external engine resigns.
    value: float | None  # For the player to move. With scores, its expected final score.
    moves: list[dict[str, Any]]  # The action, prior, visits and value of each legal move.
    principal_variation: list[str]  # Move names, starting with that of `action`.


def adjudicate_repeatably(referee: Referee, state: Array) -> FinalScore:
    """Adjudicate with a fixed seed, so that all requests about `state` get the same score."""
    return referee.adjudicate_position(state, [], np.random.default_rng(0))


def format_score(score: float) -> str:
    """Format `score` with up to two decimals."""
    return f"{round(score, 2) + 0.0:,.2f}".rstrip("0").removesuffix(".")  # Not -0.


def get_visible_scores(position: Position) -> list[float] | None:
    """Return the scores so far. They may depend on hidden information until the game ends."""
    game = position.game
    is_visible = position.is_terminal or not game.has_hidden_information
    return position.returns if game.has_scores and is_visible else None


def _format_returns(game: Game, returns: list[float]) -> str:
    if game.player_count == 1:
        return f"The final score is {format_score(returns[0])}"
    pairs = zip(game.sides, returns, strict=True)
    *other_leaders, leader = [side for side, value in pairs if value == max(returns)]
    if not other_leaders:
        return f"{leader} wins"
    if min(returns) == max(returns):
        return "A draw"
    return f"{', '.join(other_leaders)} and {leader} have the highest score"


def describe_ending(
    game: Game, history: MoveHistory, state: Array, toggled_cells: Sequence[int] = ()
) -> GameEnding | None:
    """Return None if the game is not over in `state`, which `history` leads to.

    The referee's decision to remove a group is reversed if it includes one of `toggled_cells`.
    """
    if state[RESULT] == ONGOING:
        return None
    if (referee := game.referee) is None:
        returns = Position(game, state).returns
        return GameEnding(find_winner(returns), _format_returns(game, returns))
    is_removed = adjudicate_repeatably(referee, state).removed_cells
    for cell in toggled_cells:
        is_removed = is_removed ^ referee.select_group(state, cell)
    count = referee.count_points(history, state, is_removed)
    winner = FinalScore(count.lead, is_removed).winner
    text = "A draw" if winner is None else f"{game.sides[winner]} wins by {abs(count.lead):g}"
    removed_cells = np.flatnonzero(is_removed).tolist()
    return GameEnding(winner, text, count.lead, removed_cells, count.owners.tolist())


def find_overvalued_endings(game: Game, state: Array) -> dict[int, float]:
    """Return the moves that end the game worse for the mover than the rules say, with their values.

    A search scores a finished game of Go with every stone alive, but the referee removes the dead
    ones. The result is empty if no other move is legal.
    """
    if game.referee is None:
        return {}
    actions = np.flatnonzero(game.legal(state[None])[0])
    next_states = game.play(np.tile(state, (len(actions), 1)), actions)
    sign = 1 - 2 * state[MOVER]
    values = {}
    for index in np.flatnonzero(next_states[:, RESULT] != ONGOING):
        next_state = next_states[index]
        value = float(np.sign(adjudicate_repeatably(game.referee, next_state).lead) * sign)
        if value < np.sign(game.referee.score_position(next_state).lead) * sign:
            values[int(actions[index])] = value
    return values if len(values) < len(actions) else {}


def list_move_names(game: Game, history: MoveHistory, states: list[Array]) -> list[str]:
    """Name each move of `history`. `states` is the result of `game.replay_history(history)`."""
    return [
        game.name_at(state, action)
        for state, (_, action) in zip(states[:-1], history.moves, strict=True)
    ]


def has_estimates(player: Player) -> bool:
    """Whether the analyses of `player` have a value, and a probability for each move."""
    return isinstance(player, SearchPlayer | SamplingPlayer)


def analyze_last_position(
    game: Game,
    player: Player,
    history: MoveHistory,
    state: Array,
    cancel_event: Event | None = None,
) -> PositionAnalysis:
    """Get the move of `player` in `state`, which `history` leads to.

    Setting `cancel_event` ends a search.
    """
    position = require_player_turn(Position(game, state))
    if isinstance(player, SearchPlayer):
        return analyze_with_search(game, player, state, (cancel_event or Event()).is_set)
    movers = [mover for mover, _ in history.moves] + [state[MOVER]]
    is_alternating = all(mover == ply % 2 for ply, mover in enumerate(movers))
    if player.is_external and (history.setup or not is_alternating):
        raise RandoriError("an external engine plays only alternating moves from the empty board")
    past_actions = [action for _, action in history.moves]
    output = player.select_actions(state[None], np.array([[*past_actions, NO_ACTION]]))
    action = int(output.actions[0])
    if action == RESIGNED:
        return PositionAnalysis(None, None, [], [])
    legal_actions = position.legal_actions
    if action not in legal_actions:
        raise RandoriError(NO_LEGAL_MOVE_ERROR)
    variation = [position.format_action(action)]
    if not has_estimates(player):
        return PositionAnalysis(action, None, [], variation)
    probabilities = output.policies[0, legal_actions].tolist()
    moves = [
        {"action": legal_action, "prior": probability, "visits": 0, "value": None}
        for legal_action, probability in zip(legal_actions, probabilities, strict=True)
    ]
    value = float(output.values[0])
    return PositionAnalysis(action, None if np.isnan(value) else value, moves, variation)


def analyze_with_search(
    game: Game, player: SearchPlayer, state: Array, should_stop: Callable[[], bool] = lambda: False
) -> PositionAnalysis:
    """Search `state` until `should_stop`. A move that ends the game has the referee's value."""
    ending_values = find_overvalued_endings(game, state)
    for search in player.iterate_search(state, excluded_actions=list(ending_values)):  # noqa: B007
        if should_stop():
            break
    output = search.get_policy_output(np.arange(1))
    action_values = {int(output.actions[0]): float(output.values[0]), **ending_values}
    selected_action = max(action_values, key=action_values.__getitem__)
    variations = {
        variation.actions[0]: variation for variation in search.list_principal_variations(0)
    }
    moves = []
    for action, prior, visits in search.get_edges(0)[["action", "prior", "visits"]].tolist():
        value = variations[action].value if action in variations else None
        moves.append({"action": action, "prior": prior, "visits": visits, "value": value})
    actions = [selected_action]
    if selected_action in variations:
        actions = variations[selected_action].actions[:MAX_VARIATION_PLIES]
    move_names = Position(game, state).format_moves(actions)
    return PositionAnalysis(selected_action, action_values[selected_action], moves, move_names)
