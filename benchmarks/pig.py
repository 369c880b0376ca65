"""The win rate of a player of examples/pig.py against the optimal policy, with seats alternating.

    python -m benchmarks.pig RUN [--games 400] [--network-games 10000] [--json]

The policy comes from value iteration, as in Neller and Presser (2004). Beside the fraction of games
won, this reports the expected win rate: 50%, minus the win probability that the player's mistakes
lose in a mean game. Both estimate the same number without bias, but the variance of the second
shrinks with the mistakes, so a few hundred games rate a strong player precisely.
"""

import argparse
import json
import sys
from typing import Any, NamedTuple

import numba
import numpy as np

from randori.arena.player import Player
from randori.arena.player_factory import PlayerOptions, open_players
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games import MOVER, ONGOING, RESULT

ROLL, HOLD = range(2)
TOLERANCE = 1e-13
BATCH_GAME_COUNT = 1000  # Few enough that the games' objects stay in the adapter's cache.


@numba.njit
def _update_turn(action_values: Array, total: int, opponent_total: int) -> float:
    """Update the values of every turn total at these totals, and return the largest change."""
    goal = len(action_values)
    turn_values = action_values[total, opponent_total]
    forfeit_value = 1 - action_values[opponent_total, total, 0, ROLL]
    largest_change = 0.0
    for turn_total in range(goal - total - 1, -1, -1):
        value_sum = forfeit_value
        for next_total in range(turn_total + 2, turn_total + 7):
            if total + next_total >= goal:
                value_sum += 1
            else:
                value_sum += max(turn_values[next_total, ROLL], turn_values[next_total, HOLD])
        largest_change = max(largest_change, abs(value_sum / 6 - turn_values[turn_total, ROLL]))
        turn_values[turn_total, ROLL] = value_sum / 6
        if turn_total:
            opponent_value = action_values[opponent_total, total + turn_total, 0, ROLL]
            turn_values[turn_total, HOLD] = 1 - opponent_value
    return largest_change


def compute_action_values(goal: int) -> Array:
    """Return the current player's win probability after each action, under optimal play.

    The shape is [total, opponent's total, turn total, action]. A turn starts with a roll, so HOLD
    has the value 0 there. Totals never decrease, so each pair is solved after the greater ones.
    """
    action_values = np.zeros((goal, goal, goal, 2))
    for total in reversed(range(goal)):
        for opponent_total in reversed(range(total + 1)):
            change = np.inf
            while change > TOLERANCE:
                change = _update_turn(action_values, total, opponent_total)
                change += _update_turn(action_values, opponent_total, total)
    return action_values


class WinRate(NamedTuple):
    """Two estimates of a player's win probability, each with its standard error."""

    game_count: int
    observed: float
    observed_error: float
    expected: float
    expected_error: float


def _get_values(action_values: Array, pig: Any) -> Array:
    return action_values[pig.totals[pig.player], pig.totals[1 - pig.player], pig.turn_total]


def _play_games(
    player: Player, action_values: Array, seats: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return whether `player` won each game in `seats` [n], and its total regret in each."""
    game = player.game
    states = game.start(len(seats))
    rng_states = rng.integers(2**64, size=len(seats), dtype=np.uint64)
    regrets = np.zeros(len(seats))
    while len(rows := np.flatnonzero(states[:, RESULT] == ONGOING)):
        values = np.array(
            [_get_values(action_values, game.get_object(states[row])) for row in rows]
        )
        actions = values.argmax(axis=1)
        has_choice = game.legal(states[rows])[:, HOLD]
        if (is_queried := has_choice & (states[rows, MOVER] == seats[rows])).any():
            actions[is_queried] = player.select_actions(states[rows[is_queried]]).actions
        regrets[rows] += values.max(axis=1) - values[np.arange(len(rows)), actions]
        states[rows] = game.play(states[rows], actions)
        game.play_chance(states, rng_states)
    returns = game.get_returns(states)[np.arange(len(seats)), seats]
    for row in np.flatnonzero(returns == 0):  # At `max_moves`, the remaining probability is lost.
        pig = game.get_object(states[row])
        values = _get_values(action_values, pig)
        value = values[ROLL] if pig.is_rolling else values.max()
        regrets[row] += value if pig.player == seats[row] else 1 - value
    return returns > 0, regrets


def measure_win_rate(player: Player, game_count: int, rng: np.random.Generator) -> WinRate:
    """Play `game_count` games, rounded up to an even number, against the optimal policy."""
    game = player.game
    action_values = compute_action_values(game.get_object(game.start(1)[0]).goal)
    seats = np.arange(game_count + game_count % 2) % 2
    batches = [
        _play_games(player, action_values, seats[start : start + BATCH_GAME_COUNT], rng)
        for start in range(0, len(seats), BATCH_GAME_COUNT)
    ]
    wins, regrets = map(np.concatenate, zip(*batches, strict=True))
    win_error, regret_error = np.std([wins, regrets], axis=1, ddof=1) / np.sqrt(len(seats))
    return WinRate(len(seats), wins.mean(), win_error, 0.5 - regrets.mean(), regret_error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--games", type=int, default=400, help="with search; 0 skips them")
    parser.add_argument("--network-games", type=int, default=10_000, help="without search")
    parser.add_argument("--simulations", type=int, help="by default, the player's own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    matches = {
        "network": (0, options.network_games),
        "search": (options.simulations, options.games),
    }
    for name, (simulations, game_count) in matches.items():
        if game_count <= 0:
            continue
        with open_players([options.run], PlayerOptions(simulations), rng) as (game, [player]):
            if game.name != "pig":
                raise RandoriError(f"{options.run} plays {game.name}, not examples/pig.py")
            rate = measure_win_rate(player, game_count, rng)
        text = (
            f"{name}: won {rate.observed:.2%} ± {rate.observed_error:.2%} of {rate.game_count:,} "
            f"games; expected win rate {rate.expected:.2%} ± {rate.expected_error:.2%}"
        )
        print(json.dumps({"player": name} | rate._asdict()) if options.json else text, flush=True)


if __name__ == "__main__":
    try:
        main()
    except RandoriError as error:
        sys.exit(str(error))
