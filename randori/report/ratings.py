"""Rates the players of one board game on one scale, with search and without."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from randori.arena import assessment, tournament
from randori.arena.assessment import create_checkpoint_spec, is_rated_by_elo
from randori.arena.intervals import estimate_mean
from randori.arena.player_factory import PlayerSpec
from randori.games.game import Game
from randori.report.scores import Measure, Score, Scores
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config
from randori.runs.scores import format_number, is_rated_by_wins
from randori.runs.verdict import MIN_Z_SCORE, Comparison

START_GAME_FACTOR = 10  # Games without search are cheap, so the match against the start has more.
MIN_START_GAME_COUNT = 100
MAX_PAIRING_OFFSET_COUNT = 3  # So that the number of pairings is linear in the number of runs.
ANCHOR_INDEX = 0


class Entrant(NamedTuple):
    """A run in the tournament."""

    name: str
    player: Checkpoint
    history: list[Checkpoint]  # The checkpoints of its rating curve, in training order.


def _compare_mean_scores(specs: list[PlayerSpec], game_count: int) -> Comparison:
    """Seat the player and its start in turn among copies of the start, with the same dice."""
    played = assessment.play_matchups(specs, [(0, 1), (1,)], game_count)
    player_scores, start_scores = (matchup.returns[:, 0] for matchup in played.matchups)
    opening_indices = np.arange(len(player_scores)) // played.game.player_count
    gain = estimate_mean(player_scores - start_scores, opening_indices)
    return Comparison(
        gain.mean > MIN_Z_SCORE * gain.standard_error,
        f"without search, its mean score in {len(player_scores)} games is "
        f"{format_number(player_scores.mean())}, where its initial weights score "
        f"{format_number(start_scores.mean())}",
    )


def compare_with_start(
    name: str, game: Game, player: Checkpoint, start: Checkpoint, game_count: int
) -> Comparison:
    """Play both networks without search, which would hide their difference on a small game."""
    specs = [create_checkpoint_spec(name, checkpoint, 0) for checkpoint in (player, start)]
    match_game_count = max(MIN_START_GAME_COUNT, START_GAME_FACTOR * game_count)
    if not is_rated_by_elo(game):
        return _compare_mean_scores(specs, match_game_count)
    match = assessment.play_matchups(specs, [(0, 1)], match_game_count).matchups[0]
    wins, _, losses = match.result_counts
    return Comparison(
        wins - losses > MIN_Z_SCORE * math.sqrt(wins + losses),
        f"without search, it scores {match.scores.mean():.0%} against its initial weights "
        f"in {match_game_count} games",
    )


def list_ring_pairings(indices: list[int]) -> set[tuple[int, int]]:
    """Pair all of up to seven `indices`. Of more, pair each with six others, near and far."""
    max_offset = len(indices) // 2
    offsets = np.linspace(1, max_offset, min(max_offset, MAX_PAIRING_OFFSET_COUNT)).round()
    pairs = (
        sorted((index, indices[(position + int(offset)) % len(indices)]))
        for position, index in enumerate(indices)
        for offset in offsets
    )
    return {(first, second) for first, second in pairs}


class _Schedule:
    """The players and pairings of a tournament. A player is a checkpoint and a search budget."""

    def __init__(self, game: Game, entrants: list[Entrant]) -> None:
        settings = [entrant.player.config["evaluation"] for entrant in entrants]
        self.simulations: int = max(section["simulations"] for section in settings)
        self.anchor_name = f"mcts:{min(section['opponent_simulations'] for section in settings)}"
        is_random = any(section.get("opponent") == "random" for section in settings)
        if is_random or game.has_hidden_information:
            self.anchor_name = "random"  # Playouts may be too slow in this game, or impossible.
        self.specs = [PlayerSpec(self.anchor_name)]
        self.pairings: set[tuple[int, int]] = set()

    def add_player(self, name: str, checkpoint: Checkpoint, simulations: int) -> int:
        self.specs.append(create_checkpoint_spec(name, checkpoint, simulations))
        return len(self.specs) - 1

    def add_final_players(self, entrant: Entrant) -> dict[int, int]:
        """Add the player with search, if it has any, and without. Return indices by simulations."""
        algorithm = Config.from_dict(entrant.player.config).algorithm
        simulations = 0 if algorithm.samples_moves else self.simulations
        budgets = dict.fromkeys([algorithm.player_search(simulations).simulations, 0])
        indices = {
            budget: self.add_player(entrant.name, entrant.player, budget) for budget in budgets
        }
        self.pairings |= set(itertools.pairwise([ANCHOR_INDEX, *indices.values()]))
        return indices

    def add_history(self, entrant: Entrant, final_index: int) -> dict[int, int]:
        """Add the entrant's other checkpoints. Return the indices of all, by ascending steps."""
        if not entrant.history:
            return {}
        indices = {entrant.player.counters.steps: final_index}
        for checkpoint in entrant.history:
            if (steps := checkpoint.counters.steps) not in indices:
                indices[steps] = self.add_player(entrant.name, checkpoint, self.simulations)
        indices = dict(sorted(indices.items()))
        chain = [ANCHOR_INDEX, *indices.values()]
        self.pairings |= {
            (chain[first], chain[second]) for first, second in tournament.list_pairings(len(chain))
        }
        return indices


def _rate_by_elo(schedule: _Schedule, game_count: int) -> list[Scores]:
    """Return the rating of each player in `schedule`."""
    played = assessment.play_matchups(schedule.specs, sorted(schedule.pairings), game_count)
    measure = Measure(f"Elo over {schedule.anchor_name}", "{:+.0f}")
    source = f"{game_count} games a pairing"
    rows = played.compute_ratings().tolist()
    return [{measure: Score(elo, interval, source)} for elo, *interval in rows]


def _score_against_anchor(schedule: _Schedule, game: Game, game_count: int) -> list[Scores]:
    """Return the scores of each player in `schedule`, with the anchor in all other seats."""
    if game.has_hidden_information:  # No player searches.
        game_count *= START_GAME_FACTOR
    indices = range(ANCHOR_INDEX + 1, len(schedule.specs))
    matchups = [(index, ANCHOR_INDEX) for index in indices]
    played = assessment.play_matchups(schedule.specs, matchups, game_count)
    opponent_text = f" against {schedule.anchor_name}" if game.player_count > 1 else ""
    measures = {"mean_score": Measure(f"Mean score{opponent_text}")}
    if is_rated_by_wins(game):
        measures = {"win_share": Measure(f"Share of wins{opponent_text}", "{:.0%}")} | measures
    all_scores: list[Scores] = [{}]
    for index, matchup in zip(indices, played.matchups, strict=True):
        row = matchup.compute_standing(index).summarize()
        source = f"{row['games']} games"
        all_scores.append(
            {
                measure: Score(row[key], row[f"{key}_interval"], source)
                for key, measure in measures.items()
            }
        )
    return all_scores


def name_history_measure(game: Game) -> str:
    """Name the measure of the histories that `rate_entrants` returns."""
    if is_rated_by_elo(game):
        return "Elo"
    return "Share of wins" if is_rated_by_wins(game) else "Mean score"


def _label_scores(scores: Scores, simulations: int) -> Scores:
    budget_text = f"at {simulations} simulations" if simulations else "without search"
    return {
        measure._replace(name=f"{measure.name}, {budget_text}"): score
        for measure, score in scores.items()
    }


def rate_entrants(
    game: Game, entrants: list[Entrant], game_count: int
) -> list[tuple[Scores, dict[int, Score]]]:
    """Return each entrant's final scores, and the main score of its history by steps."""
    schedule = _Schedule(game, entrants)
    final_indices = [schedule.add_final_players(entrant) for entrant in entrants]
    history_indices = [
        schedule.add_history(entrant, next(iter(indices.values())))
        for entrant, indices in zip(entrants, final_indices, strict=True)
    ]
    if is_rated_by_elo(game):
        for simulations in {schedule.simulations, 0}:
            peers = [indices[simulations] for indices in final_indices if simulations in indices]
            schedule.pairings |= list_ring_pairings(peers)
        scores = _rate_by_elo(schedule, game_count)
    else:
        scores = _score_against_anchor(schedule, game, game_count)

    results = []
    for final, history in zip(final_indices, history_indices, strict=True):
        final_scores: Scores = {}
        for simulations, index in final.items():
            final_scores |= _label_scores(scores[index], simulations)
        history_scores = {
            steps: next(iter(scores[index].values())) for steps, index in history.items()
        }
        results.append((final_scores, history_scores))
    return results
