"""`Position` in games with chance, scores and any number of players."""

import numpy as np
import pytest

from randori import Position, RandoriError
from randori.games import CHANCE
from randori.games.position import find_winner
from tests.toy_games import HIT, MISS, Collector, DiceRace, ThreePlayerNim


def test_chance_position_has_outcomes_instead_of_actions():
    initial_position = Position(DiceRace())
    assert (initial_position.is_chance, initial_position.outcomes) == (False, {})
    position = initial_position.play("roll")
    assert (position.is_chance, position.current_player) == (True, CHANCE)
    assert (position.outcomes, position.legal_actions) == ({MISS: 0.25, HIT: 0.75}, [])
    assert position.play("hit") == position.play(HIT) != position.play(MISS)
    assert initial_position.format_moves(position.play(HIT).history) == ["roll", "hit"]
    with pytest.raises(RandoriError, match="2 is not a possible outcome at ply 1"):
        position.play(2)
    with pytest.raises(RandoriError, match="has no observation"):
        _ = position.observation


def test_outcomes_are_sampled_with_their_probabilities(rng):
    position = Position(DiceRace()).play("roll")
    outcomes = [position.sample_outcome(rng) for _ in range(2000)]
    assert np.mean(outcomes) == pytest.approx(0.75, abs=0.03)
    with pytest.raises(RandoriError, match="not a chance position"):
        position.play(HIT).sample_outcome(rng)


def test_returns_are_the_scores_so_far():
    position = Position(Collector()).play("heads").play("left").play("tails").play("left")
    assert (position.returns, position.is_terminal) == ([1100], False)
    position = Position(ThreePlayerNim())
    for name in "12112":
        position = position.play(name)
    assert (position.returns, position.is_terminal) == ([0, 1, 0], True)


@pytest.mark.parametrize(
    ("returns", "expected_winner"), [([-3], 0), ([0, 0], None), ([1, 5, 2], 1), ([4, 1, 4], None)]
)
def test_winner_has_the_one_highest_return(returns, expected_winner):
    assert find_winner(returns) == expected_winner
