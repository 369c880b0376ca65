"""`mcts:N` compared with OpenSpiel's C++ MCTS bot, on one core, for one position and for a batch.

    python -m benchmarks.mcts

Both use UCT with one playout per leaf and no solver. OpenSpiel's playouts sample uniformly from all
legal moves, so Randori's Go playouts do so here too, including passes and moves into eyes.
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pyspiel

from benchmarks.common import measure_interleaved, pin_to_one_core, print_comparison
from randori.arena.player import UCT_EXPLORATION, create_uct_player
from randori.core.arrays import Array
from randori.core.jit import kernel, sample_integer
from randori.games.connect4 import ConnectFour
from randori.games.game import Game
from randori.games.go import rules
from randori.games.go.game import Go
from randori.games.othello import Othello

OPENING_PLY_COUNT = 4
BATCH_SIZE = 25
ROUND_COUNT = 3


@kernel
def sample_uniform_go_move(state: Array, rng_state: Array) -> int:
    size = state[rules.SIZE]
    pass_action = size * size
    while True:
        action = sample_integer(rng_state, pass_action + 1)
        if action == pass_action:
            return action
        if rules.is_legal(
            state, rules.get_board(state), rules.convert_action_to_point(action, size)
        ):
            return action


def compare_searches(
    game: Game, openspiel_name: str, position_count: int, playout_count: int
) -> None:
    rng = np.random.default_rng(0)
    states = game.start(position_count)
    peer_game = pyspiel.load_game(openspiel_name)
    peer_states = []
    for opening in game.play_openings(states, np.full(position_count, OPENING_PLY_COUNT), rng):
        peer_state = peer_game.new_initial_state()
        for action in opening:
            peer_state.apply_action(action)
        peer_states.append(peer_state)
    bot = pyspiel.MCTSBot(
        peer_game,
        pyspiel.RandomRolloutEvaluator(n_rollouts=1, seed=0),
        uct_c=UCT_EXPLORATION,
        max_simulations=playout_count,
        max_memory_mb=1000,
        solve=False,
        seed=0,
        verbose=False,
    )
    player = create_uct_player(game, playout_count, rng)

    def search_with_randori() -> None:
        player.select_actions(states)

    def search_with_peer() -> None:
        for peer_state in peer_states:
            bot.step(peer_state)

    def measure_rate(search: Callable[[], None]) -> float:
        start_time = time.perf_counter()
        search()
        return position_count * playout_count / (time.perf_counter() - start_time)

    search_with_randori()  # Compile the kernels before timing.
    randori_rate, peer_rate = measure_interleaved(
        ROUND_COUNT,
        partial(measure_rate, search_with_randori),
        partial(measure_rate, search_with_peer),
    )
    workload = f"{game.name}, {position_count} x `mcts:{playout_count}`"
    print_comparison(workload, "simulations/s", randori_rate, "OpenSpiel", peer_rate)


def main() -> None:
    pin_to_one_core()
    go = Go(9)
    go.rules = go.rules._replace(playout_move=sample_uniform_go_move)
    for game, openspiel_name, playout_count in [
        (ConnectFour(), "connect_four", 50_000),
        (Othello(), "othello", 5000),
        (go, "go(board_size=9,komi=7.0)", 5000),
    ]:
        compare_searches(game, openspiel_name, 1, playout_count)
        compare_searches(game, openspiel_name, BATCH_SIZE, playout_count // BATCH_SIZE)


if __name__ == "__main__":
    main()
