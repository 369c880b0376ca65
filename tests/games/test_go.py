"""Go's rules, input planes, ladders and scoring."""

import numpy as np
import pytest
from sgfmill import boards

from randori.core.errors import RandoriError
from randori.core.jit import create_rng_state
from randori.games.go import planes, rules, scoring
from randori.games.go.game import Go
from randori.games.rules import DRAWN, MOVER, ONGOING, PLY, RESULT, WON_BY


def parse_diagram(diagram, player=0, **settings):
    rows = [row.split() for row in diagram.strip().splitlines()][::-1]
    game = Go(len(rows), **settings)
    cells = np.ravel(rows)
    stones = [("XO".index(mark), cell) for cell, mark in enumerate(cells) if mark in "XO"]
    return game, game.create_setup_state(stones, player)


def play_moves(game, state, moves):
    for name in moves.split():
        assert game.legal(state[None])[0, game.parse_move(name)], name
        state = game.play(state[None], [game.parse_move(name)])[0]
    return state


def get_marked_points(game, state, plane):
    return {game.move_name(cell) for cell in np.flatnonzero(game.observe(state[None])[0, plane])}


def get_reference_stones(board):
    return tuple(" bw".index(colour or " ") for row in board.board for colour in row)


@pytest.mark.parametrize(("size", "game_count"), [(5, 900), (7, 80), (9, 20)])
def test_moves_captures_and_scores_agree_with_sgfmill(size, game_count, rng):
    """sgfmill allows suicide and has no ko rule, so the test derives both from its boards."""
    game = Go(size, komi=2)
    superko_count = 0
    for game_index in range(game_count):
        reference_board = boards.Board(size)
        states = game.start(1)
        stone_history = [get_reference_stones(reference_board)]
        while states[0, RESULT] == ONGOING:
            colour = "bw"[states[0, MOVER]]
            boards_by_action = {game.pass_action: reference_board}
            for action in np.flatnonzero(np.array(stone_history[-1]) == 0).tolist():
                board = reference_board.copy()
                point = divmod(action, size)
                board.play(*point, colour)
                if board.get(*point) and get_reference_stones(board) not in stone_history:
                    boards_by_action[action] = board
                elif board.get(*point):
                    superko_count += get_reference_stones(board) != stone_history[-2]
            assert list(np.flatnonzero(game.legal(states))) == sorted(boards_by_action)
            action = rng.choice(list(boards_by_action))
            if game_index % 2:
                action = rules.sample_playout_action(states[0], create_rng_state(rng))
            reference_board = boards_by_action[action]
            states = game.play(states, [action])
            stone_history.append(get_reference_stones(reference_board))
            assert tuple(game.get_stones(states[0])) == stone_history[-1]
        margin = reference_board.area_score() - 2
        assert game.territory(states)[1] == margin
        assert states[0, RESULT] == (DRAWN if margin == 0 else WON_BY + (margin < 0))
    assert superko_count or size > 5


TRIPLE_KO = """
    . X O . . . . . .
    X O . O . . . . .
    . X O . . . . . .
    . X O . . . . . .
    X . X O . . . . .
    . X O . . . . . .
    . X O . . . . . .
    X O . O . . . . .
    . X O . . . . . .
"""


def test_triple_ko_repetition_is_illegal_under_superko_but_legal_under_simple_ko():
    game, initial_state = parse_diagram(TRIPLE_KO)
    state = play_moves(game, initial_state, "C8 B5 C2 B8 C5")
    repeating_action = game.parse_move("B2")
    assert not game.legal(state[None])[0, repeating_action]
    repeated_state = game.apply_history_move(state, 1, repeating_action)
    assert np.array_equal(game.get_stones(repeated_state), game.get_stones(initial_state))
    with pytest.raises(RandoriError, match="illegal"):
        game.apply_history_move(state, 1, game.parse_move("B5"))
    assert get_marked_points(game, state, planes.KO_POINT) == {"B5"}


def test_two_passes_end_game_and_integer_komi_can_draw():
    results = [Go(5, komi).parse_position("C3 pass pass")[RESULT] for komi in (24.5, 25, 25.5)]
    assert results == [WON_BY, DRAWN, WON_BY + 1]


def test_move_cap_ends_games_in_which_players_avoid_passing(rng):
    game = Go(5)
    states = game.start(100)
    while len(rows := np.flatnonzero(states[:, RESULT] == ONGOING)):
        # Random scores in which the pass ranks last.
        scores = game.legal(states[rows]) * np.append(1 + rng.random(25), 0.5)
        states[rows] = game.play(states[rows], scores.argmax(axis=1))
    assert states[:, PLY].max() == game.max_moves == 50


def test_playouts_fill_false_eyes_but_never_true_ones(rng):
    game, state = parse_diagram("""
        . X . X O
        X X X O O
        O O O O .
        O . O O O
        O O O . O""")
    moves = {rules.sample_playout_action(state, create_rng_state(rng)) for _ in range(50)}
    assert moves == {game.parse_move("C5")}
    assert (
        rules.sample_playout_action(play_moves(game, state, "C5 A5"), create_rng_state(rng))
        != game.pass_action
    )


def test_history_planes_encode_eight_positions_and_current_colour(rng):
    game = Go(5, planes="history")
    states = [game.start(1)[0]]
    while states[-1][RESULT] == ONGOING:
        current_colour = states[-1][MOVER] + 1
        observation = game.observe(states[-1][None])[0].reshape(17, 25)
        stone_history = [game.get_stones(state) for state in states[::-1][:8]] + [np.zeros(25)] * 8
        expected = [
            stones == colour
            for stones in stone_history[:8]
            for colour in (current_colour, 3 - current_colour)
        ]
        assert np.array_equal(observation, [*expected, np.full(25, current_colour == 1)])
        move = rules.sample_playout_action(states[-1], create_rng_state(rng))
        states.append(game.play(states[-1][None], [move])[0])
    assert len(states) > 20


@pytest.mark.parametrize("plane_set", ["history", "tactical"])
def test_equal_stones_with_different_histories_have_different_keys(plane_set):
    game = Go(5, planes=plane_set)
    first, second = (game.parse_position(line) for line in ("A1 B2 C3 D4", "C3 D4 A1 B2"))
    assert game.rules.key(first) != game.rules.key(second)


LADDER = """
    . . . . . . . . .
    . . . . . . . . .
    . . . . . . . . .
    . . . . . . . . .
    . . . . . . . . .
    . . . . . . . . .
    . X O . . . . . .
    . . X X . . . . .
    . . . . . . . . .
"""


def test_ladder_captures_unless_ladder_breaker_is_present():
    game, state = parse_diagram(LADDER)
    assert get_marked_points(game, state, planes.LADDERED) == {"C3"}
    assert get_marked_points(game, state, planes.ONE_LIBERTY + 1) == {"C3"}
    assert get_marked_points(game, play_moves(game, state, "C4"), planes.LADDERED) == {"C3"}
    assert get_marked_points(game, play_moves(game, state, "pass G7"), planes.LADDERED) == set()


def test_ladder_captures_corner_stone_after_long_failing_first_branch():
    game = Go(19)
    line = "J17 C17 K11 L19 A7 D19 Q2 S11 G16 F13 J19 O16 S13 E3 E8 O14 E1 G19 O11 T13"
    line += " S6 F2 B13 M15 R13 D3 A11 O15 L11 G17 M4 E13 A1"
    actions = np.array([game.parse_move(name) for name in line.split()])
    for action_map in game.action_maps:
        state = game.start(1)
        game.replay(state, np.array([len(actions)]), action_map[actions])
        assert game.observe(state)[0, planes.LADDERED].ravel()[action_map[0]]


def test_komi_varies_in_training_and_is_encoded_for_current_player(rng):
    game = Go(9, komi=6, komi_spread=5)
    states = game.start(2, np.int16([0, 3]))
    assert game.observe(states)[:, planes.KOMI, 0, 0] == pytest.approx([-0.6, -0.75])
    assert game.observe(game.play(states, [0, 0]))[0, planes.KOMI, 0, 0] == pytest.approx(0.6)
    assert {-12, 0, 3} < set(game.draw_variants(2000, rng))
    assert not Go(9, planes="history", komi_spread=5).draw_variants(100, rng).any()


def test_dead_stones_are_detected_and_excluded_from_score(rng):
    game, state = parse_diagram(
        """
        . . . X O . .
        . O . X O . O
        . . . X O O .
        X X X X O . O
        . . X O O O O
        . . X O . . .
        . . X O . X .""",
        komi=0,
    )
    dead = scoring.estimate_dead_stones(state, create_rng_state(rng))
    assert {game.move_name(cell) for cell in np.flatnonzero(dead)} == {"B6", "F1"}
    assert scoring.compute_lead(state, dead) == 25 - 24
