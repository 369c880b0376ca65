"""PettingZoo's turn-based and parallel environments as games."""

import numpy as np
import pytest

from randori.core.errors import RandoriError
from randori.games import MOVER, ONGOING, RESULT
from randori.games.connect4 import ConnectFour
from randori.games.pettingzoo import instances
from randori.games.pettingzoo.game import PettingZoo
from tests.helpers import compose_config

pytest.importorskip("pettingzoo")

AUCTION_ENV = "env=pettingzoo:tests.games.pettingzoo_auction"


@pytest.mark.parametrize("max_instance_count", [2048, 3])
def test_connect_four_equals_the_built_in_game(max_instance_count, rng, monkeypatch):
    """With fewer instances than games, each move needs a replay."""
    monkeypatch.setattr(instances, "MAX_INSTANCE_COUNT", max_instance_count)
    game = PettingZoo("pettingzoo.classic.connect_four_v3", {}, 100)
    reference = ConnectFour("threats")
    assert (game.name, game.has_chance) == ("pettingzoo:connect_four_v3", False)
    assert game.observation_shape == (4, 6, 7)
    states = game.start(8)
    reference_states = reference.start(8)
    while len(states):
        masks = game.legal(states)
        np.testing.assert_array_equal(masks, reference.legal(reference_states))
        stone_counts = game.observe(states)[:, :2].sum(axis=(1, 2, 3))
        assert stone_counts.tolist() == [len(game.get_object(s).history) - 1 for s in states]
        actions = (masks * (1 + rng.random(masks.shape))).argmax(axis=1)
        states = game.play(states, actions)
        reference_states = reference.play(reference_states, actions)
        returns = reference.get_returns(reference_states)
        np.testing.assert_array_equal(game.get_returns(states), returns)
        is_ongoing = reference_states[:, RESULT] == ONGOING
        np.testing.assert_array_equal(states[:, RESULT] == ONGOING, is_ongoing)
        states = states[is_ongoing]
        reference_states = reference_states[is_ongoing]


def test_simultaneous_move_is_hidden_from_the_next_seat():
    game = PettingZoo("rps_v2", {"max_cycles": 2}, 100)
    states = game.play(game.start(3), np.arange(3))
    assert len(np.unique(game.observe(states), axis=0)) == 1
    assert len({game.show_to(state, 1) for state in states}) == 1
    states = game.play(states, np.zeros(3))  # Rock, against rock, paper and scissors.
    assert game.get_returns(states).tolist() == [[0, 0], [1, -1], [-1, 1]]


def test_parallel_environment_has_seed_outcomes_and_rewards_for_each_agent():
    config = compose_config(AUCTION_ENV)
    game = config.game
    assert config.recipe["algorithm"] == "ppo"
    assert game.sides == ("a", "b", "c")
    values = np.random.default_rng(256 + 2).integers(1, 1000, size=3)
    deal = "seed:0 seed:1 seed:2"
    state = game.parse_position(f"{deal} 1")
    assert game.observe(state[None]).ravel().tolist() == [values[1], 0, 1, 0]
    assert game.parse_position(f"{deal} 1 0 1")[MOVER] == 1  # Agent `a` has left.
    state = game.parse_position(f"{deal} 1 0 1 0 1")
    assert state[RESULT] != ONGOING
    assert game.get_returns(state[None])[0].tolist() == (values * [2, 1 + 1, 2 + 2]).tolist()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=pettingzoo:conect_four_v3"], "did you mean 'connect_four_v3'"),
        (["env=pettingzoo:json"], "must define env or parallel_env"),
        (["env=pettingzoo:rps_v2", "env.kwargs.rounds=3"], "env.kwargs: .*'rounds'"),
        ([AUCTION_ENV, "env.kwargs.is_continuous=true"], "actions must be Discrete"),
    ],
)
def test_unsupported_environment_raises_error_with_reason(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config(*overrides)


def test_stored_run_cannot_import_a_module_without_trust():
    with pytest.raises(RandoriError, match="--trust-code"):
        PettingZoo("module_from_another_user", {}, 100)
