"""The 2048 example, against hand-worked moves and OpenSpiel's implementation."""

import numpy as np
import pytest

from examples import game_2048
from examples.game_2048 import BOARD, Game2048, decode_tiles
from randori.conf import compose
from randori.core.settings import instantiate_config
from randori.core.task import Task
from randori.games import CHANCE, MOVER, ONGOING, PLY, RESULT, SCORED
from randori.games.contract import check_game

GAME = Game2048()


def create_state(*rows):
    """Return the player's turn on a board that starts with `rows` of tiles."""
    tiles = [tile for row in rows for tile in row]
    board = sum((tile.bit_length() - 1) << 4 * cell for cell, tile in enumerate(tiles) if tile)
    state = GAME.start(1)
    state[0, [MOVER, PLY, BOARD]] = 0, 2, np.uint64(board).astype(np.int64)
    return state


@pytest.mark.parametrize(
    ("row", "move", "expected_row", "expected_reward"),
    [
        ([2, 2, 2, 2], "left", [4, 4, 0, 0], 8),
        ([2, 2, 2, 0], "right", [0, 0, 2, 4], 4),
        ([2, 2, 4, 8], "left", [4, 4, 8, 0], 4),
        ([4, 0, 2, 2], "left", [4, 4, 0, 0], 4),
        ([16384, 0, 0, 16384], "right", [0, 0, 0, 32768], 32768),
        ([0, 32768, 0, 32768], "left", [32768, 32768, 0, 0], 0),
    ],
)
@pytest.mark.parametrize("row_index", [0, 3])  # The last row includes the board's sign bit.
def test_move_merges_each_tile_once(row, move, expected_row, expected_reward, row_index):
    state = create_state(*[[0] * 4] * row_index, row)
    action = GAME.parse_move(move)
    assert GAME.legal(state)[0, action]
    next_state = GAME.play(state, [action])
    assert decode_tiles(next_state[0])[row_index].tolist() == expected_row
    assert GAME.get_returns(next_state).tolist() == [[expected_reward]]


def test_largest_tiles_do_not_merge():
    assert GAME.legal(create_state([32768, 32768, 2, 4])).tolist() == [[False, False, True, False]]


def test_random_games_match_openspiel(rng):
    pyspiel = pytest.importorskip("pyspiel")
    for _ in range(10):
        reference = pyspiel.load_game("2048").new_initial_state()
        state = GAME.start(1)
        while not reference.is_terminal():
            assert state[0, RESULT] == ONGOING
            assert (state[0, MOVER] == CHANCE) == reference.is_chance_node()
            if reference.is_chance_node():
                outcomes, probabilities = GAME.get_outcomes(state[0])
                actual = dict(zip(outcomes.tolist(), probabilities, strict=True))
                assert actual == pytest.approx(dict(reference.chance_outcomes()))
                action = rng.choice(outcomes, p=probabilities)
            else:
                # OpenSpiel's `legal_actions` omits a move whose only effect is to merge a tile
                # that the previous move created, so each move is applied instead.
                is_legal = [str(reference.child(move)) != str(reference) for move in range(4)]
                assert GAME.legal(state)[0].tolist() == is_legal
                tiles = 2 ** GAME.observe(state)[0].argmax(axis=0).ravel()
                assert np.where(tiles > 1, tiles, 0).tolist() == reference.observation_tensor(0)
                action = rng.choice(np.flatnonzero(is_legal))
            reference.apply_action(action)
            state = GAME.play(state, [action])
        assert state[0, RESULT] == SCORED
        assert GAME.get_returns(state)[0].tolist() == reference.returns()


def test_random_play_scores_about_1100(rng):
    states = GAME.start(2000)
    rng_states = rng.integers(2**63, size=len(states), dtype=np.uint64)
    GAME.play_chance(states, rng_states)
    while (is_ongoing := states[:, RESULT] == ONGOING).any():
        masks = GAME.legal(states[is_ongoing])
        actions = (rng.random(masks.shape) * masks).argmax(axis=1)
        states[is_ongoing] = GAME.play(states[is_ongoing], actions)
        GAME.play_chance(states, rng_states)
    assert GAME.get_returns(states).mean() == pytest.approx(1100, abs=50)  # 4 standard errors.


@pytest.mark.parametrize("symmetry", range(8))
def test_transformed_move_on_transformed_board_gives_transformed_result(symmetry, rng):
    cell_map = GAME.cell_maps[symmetry]
    for state in GAME.sample_positions(20, rng):
        transformed_tiles = np.empty(16, int)
        transformed_tiles[cell_map] = decode_tiles(state).ravel()
        transformed_state = create_state(transformed_tiles.tolist())
        for action in np.flatnonzero(GAME.legal(state[None])):
            expected = decode_tiles(GAME.play(state[None], [action])[0])
            actual = GAME.play(transformed_state, [GAME.action_maps[symmetry, action]])[0]
            assert (decode_tiles(actual).ravel()[cell_map] == expected.ravel()).all()


def test_notation_names_tiles_and_directions():
    state = GAME.parse_position("2@a1 2@d1 left 4@b4")
    assert decode_tiles(state).tolist() == [[0, 4, 0, 0], [0] * 4, [0] * 4, [4, 0, 0, 0]]
    assert GAME.show(state).split()[:4] == [".", "4", ".", "."]


def test_game_satisfies_contract(rng):
    game = instantiate_config(Task, compose.compose_env_section(game_2048.__file__, {}), "env")
    assert len(check_game(game, games=8, seconds=0, rng=rng).lengths) == 8
