"""The tree search: selection rules, proofs, the evaluation cache and tree invariants."""

from itertools import chain, zip_longest

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from randori.algorithms.zero.self_play import sample_actions
from randori.core.errors import DivergedError
from randori.games.connect4 import ConnectFour
from randori.games.go.game import Go
from randori.games.go.planes import KOMI
from randori.games.rules import MOVER, ONGOING, PLY, RESULT, UNPROVEN
from randori.games.tictactoe import TicTacToe
from randori.search.roots import is_root_obvious
from randori.search.search import Search
from randori.search.settings import SearchSettings
from randori.search.tree import NONE, get_tree
from tests.helpers import solve_game
from tests.toy_games import GIVE, TAKE, SecondMoveWins

FIRST_TREE = np.arange(1)


class AsymmetricTicTacToe(TicTacToe):
    """Tic-tac-toe without symmetries, so that inference receives untransformed planes."""

    def symmetries(self):
        return np.arange(9)[None], np.arange(9)[None]


TICTACTOE = AsymmetricTicTacToe()
CONNECT4 = ConnectFour()


def parse_diagram(diagram):
    cells = diagram.split()
    crosses = [str(number) for number, mark in enumerate(cells, 1) if mark == "X"]
    noughts = [str(number) for number, mark in enumerate(cells, 1) if mark == "O"]
    moves = chain.from_iterable(zip_longest(crosses, noughts, fillvalue=""))
    return TICTACTOE.parse_position("".join(moves))[None]


def create_constant_inference(logits, value=0.0):
    def infer(planes):
        count = len(planes)
        return np.tile(np.float32(logits), (count, 1)), np.full(count, value, np.float32)

    return infer


def create_search(
    game, inference_function=None, tree_count=1, max_leaves_per_tree=1, seed=0, **settings
):
    rng = np.random.default_rng(seed)
    search = Search(game, SearchSettings(**settings), tree_count, rng, max_leaves_per_tree)
    search.set_inference_function(
        inference_function or create_constant_inference(np.zeros(game.num_actions))
    )
    return search


def search_root(search, is_noisy=False):
    search.start_searches(FIRST_TREE, is_noisy)
    while search.step():
        pass
    return search.get_policy_output(FIRST_TREE)


def get_root_edges(search):
    return search.batched_tree.edges[0, : search.batched_tree.nodes[0, 0]["edge_count"]]


def assert_tree_is_consistent(search, tree_index):
    batched_tree = search.batched_tree
    status = batched_tree.status[tree_index]
    assert status["node_count"] <= batched_tree.nodes.shape[1]
    assert status["pending"] == 0
    for index, node in enumerate(batched_tree.nodes[tree_index, : status["node_count"]]):
        edges = search.get_edges(tree_index, index)
        assert edges["visits"].sum() == node["visits"] and not edges["pending"].any()
        assert node["player"] == batched_tree.states[tree_index, index, MOVER]
        edges = edges[edges["child"] != NONE]
        expected = search.game.play(
            batched_tree.states[tree_index, [index] * len(edges)], edges["action"]
        )
        assert np.array_equal(batched_tree.states[tree_index, edges["child"]], expected)
        assert (batched_tree.nodes["parent"][tree_index, edges["child"]] == index).all()


@numba.njit
def list_obvious_roots(workspace):
    batched_tree = workspace.value.batched_tree
    return [
        is_root_obvious(get_tree(batched_tree, index)) for index in range(len(batched_tree.status))
    ]


def test_root_is_obvious_with_one_non_losing_move_or_end_within_two_plies():
    # A forced block; a win in one; a loss in two; a win in three; an open position.
    move_sequences = "12121", "121212", "27374", "2737", "44"
    search = create_search(CONNECT4, tree_count=len(move_sequences), simulations=200)
    search.search_states(np.array([CONNECT4.parse_position(moves) for moves in move_sequences]))
    assert list_obvious_roots(search.workspace) == [True, True, True, False, False]


def test_search_selects_other_action_when_highest_prior_action_has_low_value():
    def infer(planes):
        """A high prior on the centre; the first player wins unless it has played there."""
        is_first = planes[:, 0].sum((1, 2)) == planes[:, 1].sum((1, 2))
        holds_centre = np.where(is_first, planes[:, 0, 0, 3], planes[:, 1, 0, 3])
        values = np.where(is_first == (holds_centre == 0), 0.9, -0.9)
        return create_constant_inference([0, 0, 0, 9, 0, 0, 0])(planes)[0], np.float32(values)

    output = create_search(CONNECT4, infer, simulations=32).search_states(CONNECT4.start(1))
    assert output.actions[0] != 3 and output.action_values[0] > 0.8


def test_search_prefers_immediate_win_to_block():
    position = parse_diagram("""X X .
                        O O .
                        . . .""")
    output = create_search(TICTACTOE, simulations=8).search_states(position)
    assert (output.actions[0], output.values[0], output.policies[0, 2]) == (2, 1, 1)


@pytest.mark.parametrize("rule", ["puct", "gumbel", "uct"])
@pytest.mark.parametrize("proofs", [True, False])
def test_search_blocks_immediate_threat(rule, proofs):
    position = parse_diagram("""X X .
                        . O .
                        . . .""")
    search = create_search(TICTACTOE, simulations=300, rule=rule, proofs=proofs)
    assert search.search_states(position).actions == 2


def test_proofs_agree_with_minimax_in_every_position():
    states, action_values = solve_game(TICTACTOE)
    is_after_second_move = states[:, PLY] >= 2
    search = create_search(TICTACTOE, tree_count=500, simulations=400)
    for rows in np.array_split(np.flatnonzero(is_after_second_move), 10):
        output = search.search_states(states[rows])
        is_proven = search.batched_tree.nodes["proof"][: len(rows), 0] != UNPROVEN
        assert is_proven.mean() > 0.9
        assert np.allclose(
            output.values[is_proven], action_values[rows].max(1)[is_proven], atol=1e-6
        )
        assert (action_values[rows, output.actions] == action_values[rows].max(1))[is_proven].all()


def test_search_selects_longest_loss_in_lost_position():
    position = parse_diagram("""X O .
                        . X .
                        . . .""")
    output = create_search(TICTACTOE, simulations=100).search_states(position)
    assert (output.actions[0], output.values[0]) == (8, -1)


@pytest.mark.parametrize("proofs", [True, False])
def test_value_is_negated_only_where_current_player_changes(proofs):
    game = SecondMoveWins()
    search = create_search(game, simulations=200, proofs=proofs, exploration=10)
    assert search.search_states(game.start(1)).actions == TAKE
    edges = get_root_edges(search)
    if proofs:
        assert edges["proof"][TAKE] == 1
    else:  # The first visit to each child backed up the inference function's value of 0.
        assert edges["value_sum"][TAKE] == edges["visits"][TAKE] - 1
        assert edges["value_sum"][GIVE] == 1 - edges["visits"][GIVE]


def test_winning_player_does_not_pass_into_draw():
    game = Go(5, komi=1)
    position = game.parse_position("C3 A1 D4")[None]  # Scored now, the game is a draw.

    def infer_white_win_and_high_pass_prior(planes):
        is_white = planes[:, KOMI, 0, 0] > 0
        logits = np.float32(2 * np.outer(is_white, np.arange(26) == 25))
        return logits, np.float32(np.where(is_white, 0.9, -0.9))

    search = create_search(game, infer_white_win_and_high_pass_prior, simulations=8)
    assert search.search_states(position).actions != game.pass_action


def test_illegal_moves_are_masked_before_the_softmax():
    position = parse_diagram("""X O X
                        X O O
                        . X .""")
    search = create_search(
        TICTACTOE, create_constant_inference([1000] + [0] * 8), simulations=0, proofs=False
    )
    assert list(search.search_states(position).policies[0]) == [0] * 6 + [0.5, 0, 0.5]


def test_gumbel_target_matches_hand_computed_values():
    # Priors (.5, .3, .2) and value 0. Two simulations try the first two moves: Q = (1, 0, -).
    position = parse_diagram("""X X .
                        O O .
                        X O .""")
    logits = np.zeros(9)
    logits[[2, 5, 8]] = np.log([0.5, 0.3, 0.2])
    search = create_search(
        TICTACTOE,
        create_constant_inference(logits),
        simulations=2,
        rule="gumbel",
        proofs=False,
        value_scale=0.02,
    )
    output = search.search_states(position)
    assert list(get_root_edges(search)["visits"]) == [1, 1, 0]
    # The mixed value is (0 + 2 × .5/.8) / 3 = 5/12, and σ(q) = 0.02 × (50 + 1) q = 1.02 q.
    # So the weights are .5 e^1.02 = 1.38660, .3 and .2 e^0.425 = 0.30592, of 1.99252 in all.
    assert output.policies[0, [2, 5, 8]] == pytest.approx([0.69590, 0.15056, 0.15353], abs=1e-5)
    assert output.values[0] == pytest.approx(0.69590 + 0.15353 * 5 / 12, abs=1e-5)


def test_sequential_halving_ignores_visits_of_reused_subtree():
    settings = {"simulations": 32, "considered_moves": 4, "reuse_subtree": True, "proofs": False}
    search = create_search(CONNECT4, rule="gumbel", **settings)
    search.reset_trees(FIRST_TREE, CONNECT4.start(1))
    search.advance_roots(FIRST_TREE, search_root(search, is_noisy=True).actions)
    inherited_visits = get_root_edges(search)["visits"].copy()
    search_root(search, is_noisy=True)
    assert inherited_visits.sum() == 11
    assert sorted(get_root_edges(search)["visits"] - inherited_visits) == [0, 0, 0, 4, 4, 12, 12]


def test_dirichlet_noise_is_added_to_each_root_and_never_cached():
    search = create_search(CONNECT4, simulations=30, dirichlet_weight=0.25, reuse_subtree=True)
    search.reset_trees(FIRST_TREE, CONNECT4.start(1))
    for _ in range(2):
        actions = search_root(search, is_noisy=True).actions
        priors = get_root_edges(search)["prior"]
        assert priors.sum() == pytest.approx(1)
        assert priors.min() >= 0.75 / 7 and priors.std() > 0.005
        search.advance_roots(FIRST_TREE, actions)
        assert get_root_edges(search)["prior"] == pytest.approx([1 / 7] * 7)
    search.search_states(CONNECT4.start(1))
    assert get_root_edges(search)["prior"] == pytest.approx([1 / 7] * 7)


def test_sampling_at_low_temperature_does_not_overflow(rng):
    assert not sample_actions(np.tile([1600, 800], (1000, 1)), 0.01, rng).any()
    fraction = sample_actions(np.tile([1600, 0, 800], (20_000, 1)), 1.0, rng).mean() / 2
    assert fraction == pytest.approx(1 / 3, abs=0.015)


def test_cache_avoids_evaluations_until_inference_function_is_set():
    search = create_search(CONNECT4, simulations=50)
    first = search.search_states(CONNECT4.start(1))
    evaluation_count = search.evaluation_count
    assert np.array_equal(search.search_states(CONNECT4.start(1)).policies, first.policies)
    assert search.evaluation_count == evaluation_count
    search.set_inference_function(create_constant_inference([0, 0, 0, 9, 0, 0, 0]))
    assert search.search_states(CONNECT4.start(1)).policies[0, 3] > 0.9


def test_priors_are_mapped_back_from_leaf_symmetry():
    def infer_logits_from_current_stones(planes):
        return 9 * planes[:, 0].sum(axis=1), np.zeros(len(planes), np.float32)

    search = create_search(
        CONNECT4, infer_logits_from_current_stones, tree_count=32, simulations=0, cache_megabytes=0
    )
    states = np.tile(CONNECT4.parse_position("25"), (32, 1))
    assert (search.search_states(states).actions == 1).all()


def test_nan_logits_raise_diverged_error():
    search = create_search(CONNECT4, create_constant_inference([np.nan] * 7), simulations=4)
    with pytest.raises(DivergedError):
        search.search_states(CONNECT4.start(1))


@given(
    seed=st.integers(0, 2**32),
    rule=st.sampled_from(["puct", "gumbel"]),
    simulations=st.integers(1, 60),
    max_leaves_per_tree=st.integers(1, 8),
    proofs=st.booleans(),
)
def test_tree_invariants_hold_throughout_game(seed, rule, simulations, max_leaves_per_tree, proofs):
    rng = np.random.default_rng(seed)

    def infer_random_outputs(planes):
        values = rng.uniform(-1, 1, len(planes))
        return np.float32(3 * rng.normal(size=(len(planes), 7))), np.float32(values)

    settings = {"simulations": simulations, "proofs": proofs, "reuse_subtree": True}
    search = create_search(
        CONNECT4, infer_random_outputs, 1, max_leaves_per_tree, seed, rule=rule, **settings
    )
    search.reset_trees(FIRST_TREE, CONNECT4.start(1))
    while search.states[0, RESULT] == ONGOING:
        output = search_root(search, is_noisy=True)
        legal = CONNECT4.legal(search.states)[0]
        assert legal[output.actions[0]] and not output.policies[0, ~legal].any()
        assert output.policies.sum() == pytest.approx(1) and abs(output.values[0]) <= 1
        assert_tree_is_consistent(search, 0)
        search.advance_roots(FIRST_TREE, output.actions)
