"""Samples of a player's behaviour: games against itself, or its values and actions on a grid."""

import contextlib
import itertools
from typing import Any, NamedTuple

import numpy as np

from randori.arena.interactive import describe_ending, format_score
from randori.arena.match import play_match
from randori.arena.player_factory import create_trained_player
from randori.core.arrays import Array, Arrays
from randori.games.game import Game
from randori.games.json_lines import ReplayedGame, get_history, replay_actions
from randori.games.rules import CHANCE, MOVER, NO_ACTION
from randori.runs.config import Config

SAMPLE_GAME_COUNT = 3
MAX_LISTED_PLIES = 400  # Of one sample game.
# The arrow of each action, by the class name of a Gymnasium grid world.
_ACTION_ARROWS = {"FrozenLakeEnv": "←↓→↑", "CliffWalkingEnv": "↑→↓←"}
_LAKE_KINDS = {b"S": "start", b"G": "goal", b"H": "hole"}


def _format_moves(game: Game, replayed_game: ReplayedGame) -> str:
    """Chance outcomes are in brackets."""
    actions, states = replayed_game
    names = []
    for state, action in zip(states, actions[:MAX_LISTED_PLIES], strict=False):
        name = game.name_at(state, action)
        names.append(f"[{name}]" if state[MOVER] == CHANCE else name)
    if omitted_count := len(actions) - len(names):
        names.append(f"and {omitted_count:,} more")
    return " ".join(names)


def _describe_game(game: Game, actions: list[int]) -> dict[str, Any]:
    replayed_game = ReplayedGame(actions, replay_actions(game, actions))
    final_state = replayed_game.states[-1]
    ending = describe_ending(game, get_history(game, replayed_game), final_state)
    assert ending
    result_text = ending.text
    if game.has_scores and game.player_count > 1:
        scores = game.get_returns(final_state[None])[0].tolist()
        result_text += f" ({' : '.join(map(format_score, scores))})"
    return {
        "result": result_text,
        "moves": _format_moves(game, replayed_game),
        "drawing": game.drawing(final_state),
        "text": game.show(final_state),
    }


def play_sample_games(
    config: Config, weights: Arrays, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Play the player against itself, and describe each game."""
    player = create_trained_player(config, weights, config.evaluation.simulations, rng)
    game = player.game
    players = [player] * game.player_count
    match = play_match(game, players, game.player_count * SAMPLE_GAME_COUNT, rng)
    # A match plays each opening once for each seat, so only the first of those games is used.
    first_games = match.moves[:: game.player_count]
    return [_describe_game(game, moves[moves != NO_ACTION].tolist()) for moves in first_games]


class GridCell(NamedTuple):
    """One state of a grid world. A state in which the agent never acts has only its kind."""

    kind: str  # "start", "goal", "hole", "cliff", or "" for any other state.
    arrow: str = ""  # Of the greedy action.
    value: float | None = None
    shade: float = 0.0  # The value, scaled to the range from 0 to 1 over the grid.


def _get_cell_kinds(grid_env: Any) -> Array:
    """Return `GridCell.kind` for each state: str [rows, columns]."""
    if hasattr(grid_env, "desc"):
        return np.array(
            [[_LAKE_KINDS.get(letter, "") for letter in row] for row in grid_env.desc.tolist()]
        )
    kinds = np.full(grid_env.shape, "", "U5")
    kinds[-1] = "start", *["cliff"] * (grid_env.shape[1] - 2), "goal"
    return kinds


def describe_grid_policy(config: Config, weights: Arrays) -> list[list[GridCell]] | None:
    """Return the rows of a grid world's cells, or None without a grid world and values."""
    with contextlib.closing(config.environment.make()) as env:
        grid_env: Any = env.unwrapped
    if not (arrows := _ACTION_ARROWS.get(type(grid_env).__name__)):
        return None
    kinds = _get_cell_kinds(grid_env)
    policy = config.create_policy(weights)
    observations = policy.encode(range(kinds.size))
    legal_masks = np.ones((kinds.size, len(arrows)), np.bool_)
    if (values := policy.values(observations, legal_masks)) is None:
        return None
    actions = policy.actions(observations, legal_masks)
    has_action = np.isin(kinds.ravel(), ("", "start"))
    shades = (values - values[has_action].min()) / (np.ptp(values[has_action]) or 1)
    cells = [
        GridCell(kind, arrows[actions[state]], float(values[state]), float(shades[state]))
        if has_action[state]
        else GridCell(kind)
        for state, kind in enumerate(kinds.ravel().tolist())
    ]
    return [list(row) for row in itertools.batched(cells, kinds.shape[1], strict=True)]
