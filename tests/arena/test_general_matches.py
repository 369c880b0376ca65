"""Matches of games with chance, scores, hidden information, and one or three players."""

import itertools
import json
import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import randori
from randori.arena.elo_ladder import MatchScore
from randori.arena.game_selection import find_difference
from randori.arena.intervals import compute_fraction_interval, estimate_mean
from randori.arena.match import assign_seats, play_match
from randori.arena.player import RandomPlayer, SamplingPlayer, measure_exploitability
from randori.arena.standings import MatchReturns, compute_standing
from randori.games import json_lines
from randori.games.rules import CHANCE, keep_uniform_probabilities, set_score
from tests.arena.high_card import HighCard
from tests.cli_runner import run_cli_in_process
from tests.toy_games import Collector, DiceRace

TESTS_DIRECTORY = Path(__file__).parent.parent
COLLECTOR = f"{TESTS_DIRECTORY}/toy_games.py:Collector"
DICE_RACE = f"{TESTS_DIRECTORY}/toy_games.py:DiceRace"
NIM = f"{TESTS_DIRECTORY}/toy_games.py:ThreePlayerNim"
HIGH_CARD = f"{TESTS_DIRECTORY}/arena/high_card.py"


class LastAction(randori.Player):
    def select_action(self, position):
        return position.legal_actions[-1]


class PrizeFollower(randori.Player):
    def select_action(self, position):
        return int(position.observation[1, 0].argmax())


def read_records(path):
    return [json_lines.decode_record(line) for _, line in json_lines.read_lines(path)]


def test_three_players_sit_in_all_six_orders_and_four_keep_their_partners():
    assert len(np.unique(assign_seats(6, 3), axis=0)) == 6
    seats = assign_seats(8, 4)
    assert ((seats[:, 0] - seats[:, 2]) % 4 == 2).all()
    assert (np.sort(seats[4:], axis=0) == np.arange(4)[:, None]).all()
    assert assign_seats(4, 2).tolist() == [[0, 1], [1, 0], [0, 1], [1, 0]]


def test_both_games_of_an_opening_have_the_same_dice_and_no_random_moves(tmp_path):
    path = tmp_path / "games.jsonl"
    result = randori.match(LastAction, LastAction, env=DICE_RACE, games=60, save=path)
    records = read_records(path)
    assert [record.moves for record in records[::2]] == [record.moves for record in records[1::2]]
    assert result["wins"] == result["losses"] == 30 and result["distinct_games"] > 10
    for record in records:
        assert set(record.moves[::2]) == {"roll"} and not record.random_plies
        assert set(record.movers[1::2]) == {CHANCE} and not any(record.policies[1::2])
        states = json_lines.replay_record(DiceRace(), record).states
        assert record.returns == DiceRace().get_returns(states)[-1].tolist()


def test_outcomes_follow_their_probabilities(rng):
    game = DiceRace()
    match = play_match(game, [RandomPlayer(game, rng)] * 2, 2000, rng)
    outcomes = match.moves[match.moves[:, 0] == 1, 1]
    assert outcomes.mean() == pytest.approx(0.75, abs=0.05)


def test_one_player_match_gives_mean_scores_and_their_difference_on_the_same_dice(tmp_path):
    path = tmp_path / "games.jsonl"
    result = randori.match(PrizeFollower, "random", env=COLLECTOR, games=200, save=path)
    perfect, random = result["standings"]
    assert (perfect["mean_score"], perfect["mean_score_interval"]) == (4000, None)
    assert random["mean_score_interval"][0] < 2200 < random["mean_score_interval"][1]
    assert random["score_difference"] == pytest.approx(random["mean_score"] - 4000)
    assert "win_share" not in random
    records = read_records(path)
    coins = [record.moves[::2] for record in records]
    assert coins[:200] == coins[200:] and records[0].returns == [4000]
    assert len(json_lines.replay_record(Collector(), records[0]).actions) == 8


def test_three_player_match_seats_everyone_equally_and_records_names_by_seat(tmp_path):
    path = tmp_path / "games.jsonl"
    result = randori.match(LastAction, "random", "random", env=NIM, games=100, save=path)
    records = read_records(path)
    seats = [record.players.index("LastAction") for record in records]
    assert result["games"] == 102 and np.bincount(seats).tolist() == [34, 34, 34]
    win_count = sum(record.returns[seat] for record, seat in zip(records, seats, strict=True))
    win_shares = [standing["win_share"] for standing in result["standings"]]
    assert win_shares[0] == pytest.approx(win_count / 102) and sum(win_shares) == pytest.approx(1)


def test_more_players_than_seats_play_every_combination():
    result = randori.match(*["random"] * 4, env=NIM, games=6)
    assert [match["games"] for match in result["matches"]] == [6] * 4
    assert [standing["games"] for standing in result["standings"]] == [18] * 4


def test_last_player_fills_the_remaining_seats(capsys):
    assert run_cli_in_process("match", "random", "random", "--env", NIM, "--games", 30) == 0
    output = capsys.readouterr().out
    assert "random has 2 seats" in output and "Wins" in output and "Mean score" in output


def test_match_command_takes_one_player_for_a_one_player_game(capsys):
    assert run_cli_in_process("match", "random", "--env", COLLECTOR, "--json") == 0
    assert json.loads(capsys.readouterr().out)["standings"][0]["games"] == 100


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["random", "--env", NIM], "at least two players"),
        (["random", "random", "--env", NIM, "--sprt", 0, 10], "a game for two players"),
        (["mcts:10", "random", "--env", HIGH_CARD], "would see the hidden information"),
    ],
)
def test_invalid_match_is_rejected_with_the_reason(arguments, expected_text):
    assert expected_text in run_cli_in_process("match", *arguments)


@pytest.mark.parametrize(
    ("env", "key", "minimum"),
    [(COLLECTOR, "mean_score", 3700), (NIM, "win_share", 0.42)],
    ids=["collector", "nim"],
)
def test_uct_outscores_random_play(env, key, minimum):
    result = randori.match("mcts:300", "random", env=env, games=240, processes=1)
    assert result["standings"][0][key] > minimum


def test_user_player_receives_nothing_that_depends_on_the_other_card(tmp_path):
    views = []

    class Recorder(randori.Player):
        def select_action(self, position):
            fields = [getattr(position, name, None) for name in ("state", "history", "play")]
            assert fields == [None] * 3
            names = [name for name in type(position).__slots__ if name != "game"]
            views.append(repr([getattr(position, name) for name in names]))
            return "bet"

    path = tmp_path / "games.jsonl"
    randori.match(Recorder, LastAction, env=HIGH_CARD, games=120, save=path)
    deals = [tuple(record.moves[:2]) for record in read_records(path)[::2]]
    views_by_information = defaultdict(set)
    # The player moves in all games in which it has seat 0, and then in those with seat 1.
    for (seat, deal), view in zip(itertools.product((0, 1), deals), views, strict=True):
        views_by_information[seat, deal[seat]].add(view)
    assert len(set(deals)) == 9
    assert [len(seen) for seen in views_by_information.values()] == [1] * 6


def test_sampling_player_follows_a_policy_that_ignores_the_other_card(rng):
    game = HighCard()
    weights = np.zeros((6, 2), np.float32)
    weights[0, 1] = math.log(3)  # The first player bets a jack with probability 3/4.

    def run_network(planes):
        return planes.reshape(len(planes), -1) @ weights, np.zeros(len(planes))

    player = SamplingPlayer(game, run_network, rng)
    match = play_match(game, [player, player], 6000, rng)
    for other_card in range(3):
        is_deal = (match.moves[:, :2] == (0, other_card)).all(axis=1)
        assert match.moves[is_deal, 2].mean() == pytest.approx(0.75, abs=0.05)
    states = np.array([game.parse_position(f"J {card}") for card in "JQK"])
    assert player.compute_policies(states) == pytest.approx(np.tile([0.25, 0.75], (3, 1)))
    assert measure_exploitability(player) > 0


def test_sampling_player_masks_illegal_moves_before_the_softmax(rng):
    game = randori.load("random", env="tictactoe").game
    logits = np.array([[1000.0, *[0] * 8]], np.float32)
    player = SamplingPlayer(game, lambda planes: (logits, np.zeros(1)), rng)
    policies = player.compute_policies(game.play(game.start(1), np.array([0])))
    assert policies[0] == pytest.approx([0, *[1 / 8] * 8])


def test_versions_of_a_game_differ_in_their_dice_or_their_scores():
    class FairDiceRace(DiceRace):
        rules = DiceRace.rules._replace(chance=keep_uniform_probabilities)

    class GenerousCollector(Collector):
        def get_returns(self, states):
            return 2 * super().get_returns(states)

    assert find_difference(Collector(), Collector()) is None
    assert find_difference(DiceRace(), FairDiceRace()) == "chance outcomes at ply 1"
    assert find_difference(Collector(), GenerousCollector()) == "scores at ply 2"


def test_interval_counts_openings_and_not_games():
    # The openings' means are 1, 2 and 3: s = 1, and t = 4.303 with two degrees of freedom.
    returns = np.array([11, -9, 2, 2, -7, 13.0])[:, None] * [1, -1]
    summary = compute_standing(0, [MatchReturns((0, 1), returns)]).summarize()
    half_width = 4.303 / math.sqrt(3)
    assert summary["mean_score_interval"] == pytest.approx([2 - half_width, 2 + half_width], 1e-2)
    assert summary["win_share"] == pytest.approx(4 / 6)


def test_win_share_interval_is_not_empty_after_only_wins():
    estimate = estimate_mean(np.ones(30), np.arange(30) // 3)
    lower_bound = 10 / (10 + 2.262**2)  # Wilson's, for ten openings.
    assert compute_fraction_interval(estimate, 30) == pytest.approx([lower_bound, 1], abs=1e-3)


def test_win_share_against_copies_converts_to_a_two_player_score():
    assert MatchScore.from_win_share(1 / 3, 30, 3).fraction == pytest.approx(0.5)
    assert MatchScore.from_win_share(0.6, 30, 3).fraction == pytest.approx(0.75)
    assert MatchScore.from_win_share(0.6, 30, 2) == (18, 30)


def test_value_of_sampling_player_omits_hidden_score(rng):
    def infer(planes):
        return np.zeros((len(planes), 2)), np.full(len(planes), 0.25)

    game = HighCard()
    states = np.tile(game.parse_position("K Q"), (2, 1))
    set_score(states[1], 0, 5.0)
    assert SamplingPlayer(game, infer, rng).select_actions(states).values.tolist() == [0.25, 0.25]
