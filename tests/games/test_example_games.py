"""The example games Pig, chess and Chinese checkers, checked against outside implementations."""

import numpy as np
import pytest

from randori.arena.game_selection import build_game
from randori.conf import compose
from randori.games import CHANCE, DRAWN, MOVER, ONGOING, RESULT, SCORED, WON_BY
from randori.games.contract import check_game
from randori.games.position import Position
from tests.helpers import REPOSITORY

EXAMPLES = REPOSITORY / "examples"


def load_game(path, **settings):
    return build_game(compose.compose_env_section(str(path), {}) | settings)


def list_options(game, state):
    actions = np.zeros(game.max_legal, np.int16)
    return actions[: game.rules.legal(state, actions)].tolist()


@pytest.mark.parametrize("name", ["pig", "chess_game", "chinese_checkers"])
def test_example_satisfies_contract(name, rng):
    assert min(check_game(load_game(EXAMPLES / f"{name}.py"), 3, 5, rng).lengths) > 0


def test_pig_agrees_with_openspiel(rng):
    pyspiel = pytest.importorskip("pyspiel")
    game = load_game(EXAMPLES / "pig.py")
    for _ in range(30):
        state = game.start(1)[0]
        reference = pyspiel.load_game("pig").new_initial_state()
        while state[RESULT] == ONGOING:
            assert state[MOVER] == reference.current_player()
            options = list_options(game, state)
            if state[MOVER] == CHANCE or game.get_object(state).turn_total:
                assert options == reference.legal_actions()
            action = int(rng.choice(options))
            game.rules.play(state, action)
            reference.apply_action(action)
        reference.apply_action(1)  # OpenSpiel's winner must still hold.
        assert reference.returns()[state[RESULT] - WON_BY] == 1


def count_leaves(game, state, depth):
    actions = list_options(game, state) if state[RESULT] == ONGOING else []
    if depth == 1:
        return len(actions)
    leaf_count = 0
    for action in actions:
        next_state = state.copy()
        game.rules.play(next_state, action)
        leaf_count += count_leaves(game, next_state, depth - 1)
    return leaf_count


@pytest.mark.parametrize(
    ("fen", "depth", "expected_count"),
    [  # The standard perft positions: the start, castling, en passant, and promotions.
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1", 3, 8902),
        ("r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1", 2, 2039),
        ("8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1", 3, 2812),
        ("r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1", 3, 9467),
    ],
)
def test_chess_has_standard_perft_counts(fen, depth, expected_count):
    game = load_game(EXAMPLES / "chess_game.py", fen=fen)
    assert game.num_actions == 1968
    assert count_leaves(game, game.start(1)[0], depth) == expected_count


def test_chess_ends_by_checkmate_and_by_repetition():
    game = load_game(EXAMPLES / "chess_game.py")
    assert game.parse_position("f2f3 e7e5 g2g4 d8h4")[RESULT] == WON_BY + 1
    assert game.parse_position("g1f3 g8f6 f3g1 f6g8 " * 2)[RESULT] == DRAWN
    assert len((EXAMPLES / "chess_game.py").read_text().splitlines()) < 60


def test_chinese_checkers_on_full_board_agrees_with_openspiel(tmp_path, rng):
    pyspiel = pytest.importorskip("pyspiel")
    source = (EXAMPLES / "chinese_checkers.py").read_text().replace("SIZE = 3", "SIZE = 4")
    source = source.replace("@njit\n", "")
    (tmp_path / "full_board.py").write_text(source)
    game = load_game(tmp_path / "full_board.py")
    constants = game.rules.play.__globals__
    # The example's actions are for a board that is turned to the current player.
    rotation = constants["ROTATION"]
    directions = constants["DIRECTIONS"]
    turned_directions = np.array([directions.index(tuple(np.roll(d, 1))) for d in directions])
    turned_actions = np.append(6 * rotation[:, None] + turned_directions, constants["PASS"])
    action_maps = [np.arange(game.num_actions), turned_actions, turned_actions[turned_actions]]
    for _ in range(10):
        state = game.start(1)[0]
        reference = pyspiel.load_game("chinese_checkers(players=3)").new_initial_state()
        while state[RESULT] == ONGOING:
            assert state[MOVER] == reference.current_player()
            action_map = action_maps[state[MOVER]]
            assert list_options(game, state) == sorted(action_map[reference.legal_actions()])
            action = rng.choice(reference.legal_actions())
            reference.apply_action(action)
            game.rules.play(state, action_map[action])
        assert state[RESULT] == SCORED


def test_chinese_checkers_scores_rows_advanced():
    position = Position(load_game(EXAMPLES / "chinese_checkers.py"))
    for move in ("c1-sw", "b1-se", "c2-se"):  # A step, a hop and a step.
        position = position.play(move)
    assert position.returns == [1, 2, 1]
