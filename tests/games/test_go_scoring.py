"""Go's referee: seki, killing shapes, komi and handicap."""

import numpy as np
import pytest

from benchmarks.go_scoring import read_counted_games, score_with_referee
from randori.arena.interactive import analyze_last_position, describe_ending
from randori.arena.player import create_uct_player
from randori.core.errors import RandoriError
from randori.core.jit import create_rng_state
from randori.games.go import scoring
from randori.games.go.game import Go
from randori.games.rules import MOVER
from tests.games.test_go import parse_diagram
from tests.go_positions import DEAD_STONE_SGF, SEKI_SGF
from tests.helpers import require_data_file

# A lower-case stone is dead.
DIAGRAMS = {
    "two stones in a straight four-point eye": """
        . O O . x O .
        x x x x x O .
        O O O O O O O
        . . . . . . .
        O O O O O O O
        . . . O . . .
        . . . O . . .""",
    "bulky five in a six-point eye": """
        O O O x x O .
        O O . x O O .
        x x x x O . .
        O O O O O O O
        . . . O . . .
        . . . O . . .
        . . . O . . .""",
    "seki that a sacrifice of three stones would forfeit": """
        X O . O O X .
        X O O O O . X
        X X X X O O O
        . . . X X X X
        X X X X . . .
        . . . X . . .
        . . . X . . .""",
    "bent four in the corner": """
        O O O . x O .
        . x x x x O .
        x x O O O O O
        O O O . . . .
        . . O O O O O
        . . . O . . .
        . . . O . . .""",
    "seki without eyes": """
        O X . O X . .
        O X . O X . .
        O X X O X X X
        O O X O X . .
        . O O X X . .
        O O O X . . .
        . O O X . . .""",
}


@pytest.mark.parametrize("name", DIAGRAMS)
def test_referee_separates_killing_shapes_from_seki(name, rng):
    diagram = DIAGRAMS[name]
    _, state = parse_diagram(diagram.upper())
    marks = np.ravel([row.split() for row in diagram.strip().splitlines()][::-1])
    dead_mask = scoring.estimate_dead_stones(state, create_rng_state(rng))
    assert dead_mask.tolist() == np.char.islower(marks).tolist()


def test_seki_is_counted_alike_under_every_symmetry(rng):
    game = Go(9)
    setup = game.record_format.decode_game(SEKI_SGF.encode()).setup
    for action_map in game.action_maps:
        state = game.create_setup_state([(side, action_map[cell]) for side, cell in setup], 0)
        assert game.referee.adjudicate_position(state, [], rng).lead == 36 - 43 - 7


@pytest.mark.parametrize(
    ("properties", "expected_lead", "expected_player"),
    [
        ("KM[6.25]AB[cc]", 25 - 6.25, 1),
        ("KM[-0.75]AB[cc]PL[B]", 25 + 0.75, 0),
        ("KM[0.5]HA[2]AB[cc][bb]", 25 - 0.5 - 2, 1),
        ("KM[0.5]AB[cc][bb]", 25 - 0.5 - 2, 1),
        ("KM[0.5]HA[0]AB[cc][bb]", 25 - 0.5, 1),
        ("KM[0.5]AB[cc][bb]PL[B]", 25 - 0.5, 0),
        ("KM[0.5]HA[2];B[cc];B[bb]", 25 - 0.5 - 2, 1),
        ("KM[0]PL[W];B[cc];PL[B]", 25, 0),
    ],
)
def test_komi_handicap_and_player_to_move_survive_saving(
    properties, expected_lead, expected_player
):
    game = Go(5)
    loaded_history = game.record_format.decode_game(f"(;SZ[5]{properties})".encode())
    data = game.record_format.encode_game(loaded_history, ["a", "b"], None)
    for history in (loaded_history, game.record_format.decode_game(data)):
        state = game.replay_history(history)[-1]
        assert state[MOVER] == expected_player
        assert game.referee.count_points(history, state, np.zeros(25, bool)).lead == expected_lead
        assert game.referee.score_position(state).lead == pytest.approx(expected_lead, abs=0.25)


def test_komi_beyond_the_limit_raises_error():
    game = Go(5)
    with pytest.raises(RandoriError, match="komi must be within"):
        game.replay_history(game.record_format.decode_game(b"(;SZ[5]KM[999])"))


@pytest.mark.parametrize(("komi", "expected_lead"), [(0.5, -7.5), (-7, 0), (-7.5, 0.5)])
def test_final_pass_has_the_value_that_the_referee_gives_it(komi, expected_lead, rng):
    game = Go(7)
    history = game.record_format.decode_game(DEAD_STONE_SGF.encode())
    history.score_offset = komi
    player = create_uct_player(game, 400, rng)
    analysis = analyze_last_position(game, player, history, game.replay_history(history)[-1])
    history.moves.append((0, game.pass_action))
    assert describe_ending(game, history, game.replay_history(history)[-1]).lead == expected_lead
    if expected_lead < 0:
        assert analysis.action != game.pass_action and analysis.value < 0
    elif expected_lead == 0:
        assert analysis.action != game.pass_action or analysis.value == 0
    else:
        assert analysis.value > 0


def test_recorded_games_with_seki_get_their_recorded_margins():
    names = ("/327904.sgf", "_1h8hm7gm1jh2.sgf", "_04v50yvs10f8.sgf")
    games = [
        game for game in read_counted_games([require_data_file("go9")]) if game.name.endswith(names)
    ]
    assert sorted(score_with_referee(games)) == [-2, -1, 16]
