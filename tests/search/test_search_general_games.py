"""The tree search with chance nodes, scores, and other numbers of players than two."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from randori.arena.player import create_uct_player
from randori.core.errors import RandoriError
from randori.games.rules import LOSS, MOVER, UNPROVEN, WIN
from randori.games.tictactoe import TicTacToe
from randori.search.search import Search, StateInferenceFunction
from randori.search.settings import SearchSettings
from randori.search.tree import NONE
from tests.toy_games import (
    DISTANCES,
    HIT,
    MISS,
    ROLL,
    STEP,
    Collector,
    DiceRace,
    ThreePlayerNim,
)

DICE_RACE = DiceRace()
COLLECTOR = Collector()
NIM = ThreePlayerNim()


class UniformInference(StateInferenceFunction):
    """Uniform priors over two actions, and the values of `evaluate_state`."""

    def __init__(self, evaluate_state):
        self.evaluate_state = evaluate_state
        self.states = []

    def __call__(self, states):
        self.states += list(states)
        values = np.float32([self.evaluate_state(state) for state in states])
        return np.zeros((len(states), 2), np.float32), values


def create_search(game, evaluate_state, seed=0, tree_count=1, **settings):
    rng = np.random.default_rng(seed)
    search = Search(game, SearchSettings(**settings), tree_count, rng)
    search.set_inference_function(UniformInference(evaluate_state))
    return search


def create_race_state(first_distance, second_distance):
    state = DICE_RACE.start(1)
    state[0, DISTANCES : DISTANCES + 2] = first_distance, second_distance
    return state


def search_roll_only(search, state):
    search.start_from_states(state)
    search.exclude_root_actions(0, [STEP])
    while search.step():
        pass
    return search.get_edges(0)[0]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("simulations", [4, 5])
def test_chance_node_value_is_probability_weighted_mean_of_outcomes(simulations, seed):
    # A hit wins. After a miss, every position is worth -0.6 to the roller, and the opponent is too
    # far from the goal for the search to reach it: 3/4 * 1 + 1/4 * -0.6 = 0.6.
    search = create_search(
        DICE_RACE, lambda state: 0.6 if state[MOVER] else -0.6, seed, simulations=simulations
    )
    edge = search_roll_only(search, create_race_state(4, 0))
    assert search.get_edges(0, edge["child"])["visits"].tolist() in ([1, 3], [2, 3], [1, 4])
    assert edge["value_sum"] / edge["visits"] == pytest.approx(0.6)


def test_first_visit_of_chance_node_is_unbiased_sample():
    search = create_search(DICE_RACE, lambda state: 0.0, simulations=1)
    hit_count = 0
    for _ in range(400):
        edge = search_roll_only(search, DICE_RACE.start(1))
        hit_count += search.get_edges(0, edge["child"])["visits"][HIT]
    assert hit_count == pytest.approx(300, abs=30)  # The standard deviation is 8.7.


def test_chance_nodes_cost_no_inference():
    search = create_search(DICE_RACE, lambda state: 0.0, simulations=50)
    search.search_states(DICE_RACE.start(1))
    assert search.batched_tree.nodes["is_chance"].any()
    assert {state[MOVER] for state in search.inference_function.states} == {0, 1}


def test_chance_node_is_unproven_when_outcomes_are_proven_differently():
    # A hit wins, and after a miss the opponent steps to the goal: 3/4 * 1 + 1/4 * -1 = 0.5.
    search = create_search(DICE_RACE, lambda state: 0.0, simulations=400)
    edge = search_roll_only(search, create_race_state(4, 5))
    proofs = search.get_edges(0, edge["child"])["proof"]
    assert (proofs[MISS], proofs[HIT], edge["proof"]) == (LOSS, WIN, UNPROVEN)
    assert edge["value_sum"] / edge["visits"] == pytest.approx(0.5, abs=0.01)


def test_chance_node_is_proven_when_all_outcomes_are_proven_alike():
    search = create_search(DICE_RACE, lambda state: 0.0, simulations=400)
    output = search.search_states(create_race_state(0, 5))  # The opponent wins after either roll.
    assert search.get_edges(0)["proof"][ROLL] == LOSS and output.values[0] == -1


def test_three_player_backup_gives_each_node_the_value_of_its_player():
    # The network gives 0.5 to the player to move, 0.3 to the next and 0.2 to the last. The first
    # leaf has player 1 to move, so it is worth 0.2 to player 0. The second has player 2 to move,
    # and is worth 0.3 to player 0 and 0.2 to player 1.
    search = create_search(NIM, lambda state: [0.5, 0.3, 0.2], simulations=2)
    search.start_from_states(NIM.start(1))
    search.exclude_root_actions(0, [1])
    while search.step():
        pass
    root_edge = search.get_edges(0)[0]
    assert root_edge["value_sum"] == pytest.approx(0.2 + 0.3)
    assert search.get_edges(0, root_edge["child"])["value_sum"].sum() == pytest.approx(0.2)


def test_uct_player_takes_the_last_stone_of_three_player_game(rng):
    state = NIM.parse_position("2 2 1")[None]  # Two stones remain.
    output = create_uct_player(NIM, 200, rng).select_actions(state)
    assert output.actions[0] == 1 and output.action_values[0] == 1


def test_value_includes_rewards_so_far_and_prediction():
    # 1,000 so far, 1,000 for the move, and a prediction of 7 from there.
    search = create_search(COLLECTOR, lambda state: [7.0], simulations=2, rule="gumbel")
    output = search.search_states(COLLECTOR.parse_position("heads left tails")[None])
    assert output.actions[0] == 1 and output.action_values[0] == 2007


@pytest.mark.parametrize("rule", ["puct", "gumbel"])
def test_policy_does_not_depend_on_scale_or_offset_of_scores(rule):
    def compute_policy(scale, offset):
        def evaluate_state(state):
            return offset + scale * np.sin(state[-1] + np.arange(3))

        search = create_search(NIM, evaluate_state, simulations=3, rule=rule)
        return search.search_states(NIM.start(1)).policies

    expected = compute_policy(1, 0)
    assert compute_policy(1e-6, 0) == pytest.approx(expected, abs=1e-3)
    assert compute_policy(1e6, -5e6) == pytest.approx(expected, abs=1e-3)


@settings(max_examples=30, deadline=None)
@given(
    st.sampled_from([DICE_RACE, COLLECTOR, NIM]),
    st.sampled_from(["puct", "gumbel", "uct"]),
    st.integers(2, 200),
    st.integers(0, 1000),
)
def test_visits_are_consistent_and_outcomes_follow_probabilities(game, rule, simulations, seed):
    search = create_search(
        game, lambda state: np.zeros(game.value_count), seed, simulations=simulations, rule=rule
    )
    search.search_states(game.sample_positions(1, np.random.default_rng(seed)))
    node_count = search.batched_tree.status["node_count"][0]
    for index, node in enumerate(search.batched_tree.nodes[0, :node_count]):
        edges = search.get_edges(0, index)
        assert edges["visits"].sum() == node["visits"] and not edges["pending"].any()
        assert (edges["child"][edges["child"] != NONE] > index).all()
        if node["is_chance"]:
            assert (edges["visits"] < edges["prior"] * node["visits"] + 1).all()


def test_default_dirichlet_alpha_follows_number_of_legal_moves():
    # With two legal moves, each has α = 10.86 / 2, and a Beta(α, α) variance of 1 / (8 α + 4).
    game = TicTacToe()
    settings = SearchSettings(2, dirichlet_weight=1.0, proofs=False, playout_weight=1.0)
    search = Search(game, settings, 2000, np.random.default_rng(0))
    tree_indices = np.arange(2000)
    search.reset_trees(tree_indices, np.tile(game.parse_position("1235468"), (2000, 1)))
    search.start_searches(tree_indices, is_noisy=True)
    search.step()
    first_priors = search.batched_tree.edges["prior"][:, 0]
    assert first_priors.var() == pytest.approx(1 / (8 * 5.43 + 4), rel=0.1)


def test_search_rejects_hidden_information_and_names_ppo(rng):
    class HiddenRace(DiceRace):
        has_hidden_information = True

    with pytest.raises(RandoriError, match="algorithm=ppo"):
        Search(HiddenRace(), SearchSettings(8), 1, rng)
