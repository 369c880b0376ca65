"""The adapter for OpenSpiel's games. Most tests call its rules directly, to avoid compilation."""

import numpy as np
import pytest

from randori.arena.game_selection import build_game
from randori.conf import compose
from randori.core.errors import RandoriError
from randori.games import CHANCE, MOVER, ONGOING, PLY, RESULT, WON_BY
from randori.games.checked_rules import read_scores
from randori.games.contract import check_game
from randori.games.openspiel import OpenSpiel
from randori.runs.formats import migrate_config

pyspiel = pytest.importorskip("pyspiel")

REJECTED_GAMES = {
    "colored_trails": "93,123 actions",
    "crossword": "no numbered actions",
    "mfg_crowd_modelling": "mean-field",
    "mfg_crowd_modelling_2d": "mean-field",
    "mfg_dynamic_routing": "mean-field",
    "mfg_garnet": "mean-field",
    "stones_and_gems": "cannot be replayed",
}
DEFAULT_GAMES = {game.short_name for game in pyspiel.registered_games() if game.default_loadable}


def load_game(name, move_cap=512, **settings):
    return OpenSpiel(name, {}, move_cap, **settings)


def play_actions(game, *actions):
    state = game.start(1)[0]
    for action in actions:
        game.rules.play(state, action)
    return state


def encode_observation(game, state):
    planes = np.zeros(game.observation_shape, np.float32)
    game.rules.observe(state, planes)
    return planes


def test_every_other_default_game_satisfies_contract(rng):
    names = sorted(DEFAULT_GAMES - REJECTED_GAMES.keys())
    assert len(names) >= 100
    # The end of a game of bridge takes a double-dummy solver seconds, so these stop before it.
    move_caps = {"bridge": 3, "bridge_uncontested_bidding": 1}
    for name in names:
        assert check_game(load_game(name, move_caps.get(name, 8)), 1, 0, rng).lengths, name


@pytest.mark.parametrize(
    ("name", "reason"),
    [*REJECTED_GAMES.items(), ("hexx", "mean 'hex'"), ("kuhn_poker(players=9)", "9 players")],
)
def test_unsupported_game_is_rejected_with_reason(name, reason):
    with pytest.raises(RandoriError, match=reason):
        load_game(name)


@pytest.mark.parametrize(
    "name",
    ["breakthrough(rows=6,columns=6)", "chess", "mancala", "backgammon", "2048", "pig(players=3)",
     "dots_and_boxes(utility_margin=true)", "leduc_poker", "goofspiel", "coop_box_pushing"],
)  # fmt: skip
def test_adapter_agrees_with_openspiel_over_random_game(name, rng):
    game = load_game(name, 1000)
    reference = game.spiel_game.new_initial_state()
    state = game.start(1)[0]
    while not reference.is_terminal():
        assert state[RESULT] == ONGOING
        player_id = CHANCE if state[MOVER] == CHANCE else game.spiel_players[state[MOVER]]
        assert player_id == reference.current_player()
        assert game.list_options(state) == sorted(reference.legal_actions())
        action = int(rng.choice(reference.legal_actions()))
        reference.apply_action(action)
        game.rules.play(state, action)
        if state[PLY] % 21 == 0:
            game.clear_caches()  # So that the position must be replayed from its moves.
    returns = [reference.returns()[player_id] for player_id in game.spiel_players]
    if game.has_scores:
        assert read_scores(game, state).tolist() == returns
    else:
        assert [state[RESULT] == WON_BY + player for player in (0, 1)] == [r > 0 for r in returns]


@pytest.mark.parametrize(
    ("name", "has_scores"),
    [("chess", False), ("backgammon", False), ("backgammon(scoring_type=full_scoring)", True),
     ("catch", True), ("matrix_rps", True), ("chinese_checkers(players=3)", True)],
)  # fmt: skip
def test_only_games_that_are_won_lost_or_drawn_have_no_scores(name, has_scores):
    assert load_game(name).has_scores == has_scores


def test_rewards_accumulate_before_game_ends():
    game = load_game("cliff_walking")
    state = play_actions(game, 1, 1)  # Up, twice.
    assert (state[RESULT], read_scores(game, state).tolist()) == (ONGOING, [-2])


def test_chance_probabilities_are_openspiels():
    game = load_game("2048")
    outcomes = np.array(game.list_options(game.start(1)[0]))
    probabilities = np.zeros(len(outcomes))
    game.rules.chance(game.start(1)[0], outcomes, probabilities)
    assert sorted(probabilities) == pytest.approx([0.1 / 16] * 16 + [0.9 / 16] * 16)


@pytest.mark.parametrize("has_native_playouts", [False, True])
def test_playouts_are_uniform_and_repeatable(has_native_playouts):
    game = load_game("tic_tac_toe")
    game._has_native_playouts = has_native_playouts
    states = game.start(3000)
    repeated_states = states[:20].copy()
    for batch in (states, repeated_states):
        rng_state = np.zeros(1, np.uint64)
        for state in batch:
            game.rules.playout(state, rng_state)
    assert np.array_equal(states[:20], repeated_states)
    assert np.mean(states[:, RESULT] == WON_BY) == pytest.approx(737 / 1260, abs=0.03)


def test_opponents_card_changes_neither_observation_nor_text():
    game = load_game("kuhn_poker")
    states = [play_actions(game, 0, card) for card in (1, 2)]
    assert np.array_equal(*(encode_observation(game, state) for state in states))
    assert [game.show_to(state, 0) for state in states] == ["0", "0"]
    assert [game.show_to(state, 1) for state in states] == ["1", "2"]


def test_simultaneous_move_is_hidden_from_next_player():
    game = load_game("matrix_rps")
    rock, paper = (play_actions(game, action) for action in (0, 1))
    assert game.has_hidden_information
    assert np.array_equal(encode_observation(game, rock), encode_observation(game, paper))
    assert game.show_to(rock, 1) == game.show_to(paper, 1)
    assert not game.is_move_visible(game.start(1)[0], 1)
    assert read_scores(game, play_actions(game, 0, 1)).tolist() == [-1, 1]


@pytest.mark.parametrize("name", ["negotiation", "tarok", "bridge_uncontested_bidding"])
def test_seed_outcomes_determine_sampled_deal(name):
    first_game, second_game = load_game(name), load_game(name)
    other_deal = first_game.show_to(play_actions(first_game, 3, 2, 1), 0)
    deals = [game.show_to(play_actions(game, 1, 2, 3), 0) for game in (first_game, second_game)]
    assert deals[0] == deals[1] != other_deal


def test_game_without_tensor_is_observed_through_its_text():
    game = load_game("liars_dice_ir")
    planes = [
        encode_observation(game, play_actions(game, *dice)) for dice in ((0, 1), (0, 2), (1, 1))
    ]
    assert np.array_equal(planes[0], planes[1])
    assert not np.array_equal(planes[0], planes[2])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("gomoku", (5, 15, 15)), ("gomoku(size=9)", (5, 9, 9)), ("2048", (17, 4, 4)),
     ("banqi", (20, 4, 8)), ("chinese_checkers(players=3)", (10, 17, 17)), ("nim", (3, 4, 8)),
     ("dots_and_boxes(num_cols=3)", (11, 3, 4)), ("einstein_wurfelt_nicht", (14, 5, 5)),
     ("mancala", (5, 2, 6)), ("oware", (5, 2, 6)), ("ultimate_tic_tac_toe", (7, 9, 9)),
     ("backgammon", (212, 1, 1)), ("pig", (305, 1, 1))],
)  # fmt: skip
def test_board_keeps_its_shape(name, shape):
    assert load_game(name).observation_shape == shape


def test_ultimate_tic_tac_toe_planes_show_mark_and_forced_board():
    game = load_game("ultimate_tic_tac_toe")
    planes = encode_observation(game, play_actions(game, 2, 3))  # Top right board, left cell.
    assert np.argwhere(planes[2]).tolist() == [[1, 6]]
    assert planes[3, 3:6, :3].all()
    assert planes[3:5].sum() == 9


def test_mancala_planes_match_openspiels_text():
    game = load_game("mancala")
    state = play_actions(game, 3, 6, 9)
    top_line, _, bottom_line = game.show(state).splitlines()[:3]
    houses = [list(map(int, line.strip("-").split("-"))) for line in (top_line, bottom_line)]
    assert (8 * encode_observation(game, state)[0]).tolist() == houses


@pytest.mark.parametrize(
    ("name", "shape"),
    [("gomoku", (3, 3, 225)), ("mancala", (18, 1, 1)),
     ("dots_and_boxes(utility_margin=true)", (5, 9, 3))],
)  # fmt: skip
def test_run_of_format_2_keeps_its_planes_and_has_no_scores(name, shape):
    stored_section = {"_target_": "openspiel", "id": name, "kwargs": {}, "move_cap": 512}
    game = build_game(migrate_config({"env": stored_section}, 2)["env"])
    assert (game.observation_shape, game.has_scores) == (shape, False)
    if "margin" not in name:  # So the run can meet a new one.
        new_game = build_game(compose.compose_env_section(f"openspiel:{name}", {}))
        assert game.rule_settings == new_game.rule_settings
