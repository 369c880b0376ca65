"""Matches and tournaments between PLAYERs, with ratings on one scale."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from randori.arena import match_batches
from randori.arena.elo import estimate_elo_difference, fit_ratings
from randori.arena.intervals import estimate_mean
from randori.arena.match import count_results, round_game_count, sample_openings
from randori.arena.match_batches import BatchRequest, PlayedBatch, PlayedGame
from randori.arena.player_factory import PlayerFactory
from randori.arena.sprt import (
    LOG_LIKELIHOOD_RATIO_BOUND,
    Hypothesis,
    SequentialTest,
    count_pair_scores,
)
from randori.arena.standings import MatchReturns, Standing, compute_standing, summarize_mean
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.hardware import count_allowed_cores, count_gpus
from randori.games.game import Game

MAX_PAIRING_DISTANCE = 2  # In training order. More distant checkpoints would only score 100-0.
SPRT_BATCH_SIZE = 32  # The number of a pair's games between two evaluations of a sequential test.
MAX_BATCH_SIZE = 8192  # In games. It bounds the memory for their states.
BATCHES_PER_PROCESS = 2  # So that processes that finish early find more work.
# A process takes seconds to start, so it needs enough games: few if Python code plays them.
MIN_PYTHON_GAMES_PER_PROCESS = 8
MIN_COMPILED_GAMES_PER_PROCESS = 128


def _round_elo(values: Sequence[float]) -> list[float]:
    return [round(value, 1) + 0.0 for value in values]  # Adding 0.0 turns -0.0 into 0.0.


@dataclass
class Matchup:
    """The games of one match of a tournament."""

    player_indices: tuple[int, ...]  # One for each seat of the game.
    games: list[PlayedGame] = field(default_factory=list)
    capped_count: int = 0
    disputed_count: int = 0
    accepted_hypothesis: Hypothesis | None = None  # Set once a sequential test has stopped it.

    @property
    def returns(self) -> Array:
        """As `Match.returns`."""
        return np.array([game.returns for game in self.games])

    @property
    def scores(self) -> Array:
        """The first player's points in each two-player game [games], with NaN for a void game."""
        first_returns, second_returns = self.returns.T
        scores: Array = (1 + np.sign(first_returns - second_returns)) / 2
        return scores

    @property
    def result_counts(self) -> tuple[int, int, int]:
        """The first player's wins, draws and losses."""
        return count_results(self.returns)

    def compute_standing(self, player_index: int) -> Standing:
        return compute_standing(player_index, [MatchReturns(self.player_indices, self.returns)])

    def add_batch(self, batch: PlayedBatch, test: SequentialTest | None) -> None:
        self.games += batch.games
        self.capped_count += batch.capped_count
        self.disputed_count += batch.disputed_count
        if test:
            self.accepted_hypothesis = test.select_hypothesis(count_pair_scores(self.scores))

    def summarize(self, test: SequentialTest | None) -> dict[str, Any]:
        summary: dict[str, Any] = {"games": len(self.games)}
        if len(self.player_indices) == 2:
            wins, draws, losses = self.result_counts
            elo, *interval = _round_elo(estimate_elo_difference(wins, draws, losses))
            summary = {
                "wins": wins,
                "draws": draws,
                "losses": losses,
                "elo": elo,
                "elo_interval": interval,
            }
        summary |= {
            "distinct_games": len({game.actions for game in self.games}),
            "resigned": sum(game.result.termination == "resignation" for game in self.games),
            "capped": self.capped_count,
            "disputed": self.disputed_count,
            "failures": [
                f"game {number}: {game.error}"
                for number, game in enumerate(self.games, 1)
                if game.error
            ],
        }
        if test:
            ratio = test.compute_log_likelihood_ratio(count_pair_scores(self.scores))
            summary["sprt"] = {
                "elo0": test.elo0,
                "elo1": test.elo1,
                "llr": round(ratio, 3),
                "bound": round(LOG_LIKELIHOOD_RATIO_BOUND, 3),
                "accepted": self.accepted_hypothesis,
            }
        return summary


@dataclass(frozen=True)
class TournamentOptions:
    """How a tournament is played."""

    game_count: int  # For each match. With a `test`, it is the maximum.
    seed: int = 0
    test: SequentialTest | None = None
    process_count: int | None = None  # By default, up to one for each core.
    is_recorded: bool = False  # Whether to keep each game as a line of JSON.
    matchups: Sequence[tuple[int, ...]] | None = None  # By default, from `list_matchups`.

    def __post_init__(self) -> None:
        counts = {"games": self.game_count, "processes": self.process_count or 1}
        for name, count in counts.items():
            if not (isinstance(count, int | np.integer) and count >= 1):
                raise RandoriError(f"{name} must be a positive integer, got {count!r}")


@dataclass(frozen=True)
class Tournament:
    """The result of `play_tournament`."""

    game: Game
    names: list[str]
    options: TournamentOptions
    matchups: list[Matchup]

    def count_points(self) -> Array:
        """Return what player i scored against player j in a two-player game, [players, players]."""
        points = np.zeros((len(self.names), len(self.names)))
        for matchup in self.matchups:
            wins, draws, losses = matchup.result_counts
            points[matchup.player_indices] = wins + draws / 2
            points[matchup.player_indices[::-1]] = losses + draws / 2
        return points

    def compute_ratings(self) -> Array:
        """Return each player's Elo and its 95% interval [players, 3]. Player 0 is rated 0."""
        # A pair whose games are all void still gets the prior, so that every rating is defined.
        points = self.count_points()
        for matchup in self.matchups:
            points[matchup.player_indices] += 1e-9
        return fit_ratings(points, np.random.default_rng(self.options.seed))

    def iterate_record_lines(self) -> Iterator[bytes]:
        """Yield each game as a line of JSON, if `options.is_recorded` is set."""
        for matchup in self.matchups:
            yield from (game.record_line for game in matchup.games if game.record_line)

    def _summarize_ratings(self) -> list[dict[str, Any]]:
        points = self.count_points()
        game_counts = (points + points.T).sum(axis=1)
        return [
            {
                "player": self.names[index],
                "elo": _round_elo(rating)[0],
                "interval": _round_elo(rating)[1:],
                "points": float(points[index].sum()),
                "games": round(game_counts[index]),
            }
            for index, rating in enumerate(self.compute_ratings().tolist())
        ]

    def _summarize_standings(self) -> list[dict[str, Any]]:
        """In a one-player game, later players are also compared with the first on the same dice."""
        matches = [
            MatchReturns(matchup.player_indices, matchup.returns) for matchup in self.matchups
        ]
        standings = [
            {"player": name} | compute_standing(index, matches).summarize()
            for index, name in enumerate(self.names)
        ]
        if self.game.player_count == 1:
            for standing, match in zip(standings[1:], matches[1:], strict=True):
                differences = (match.returns - matches[0].returns)[:, 0]
                standing |= summarize_mean("score_difference", estimate_mean(differences))
        return standings

    def summarize(self) -> dict[str, Any]:
        """Return the output of `randori match --json`."""
        game = self.game
        summary: dict[str, Any] = {"game": game.name, "settings": dict(game.rule_settings)}
        if game.has_scores:
            summary["standings"] = self._summarize_standings()
        if len(self.matchups) == 1:
            return summary | self.matchups[0].summarize(self.options.test)
        if game.player_count == 2:
            summary["ratings"] = self._summarize_ratings()
        summary["pairs" if game.player_count == 2 else "matches"] = [
            {"players": [self.names[index] for index in matchup.player_indices]}
            | matchup.summarize(self.options.test)
            for matchup in self.matchups
        ]
        return summary


def _count_processes(factory: PlayerFactory, matchup_count: int, options: TournamentOptions) -> int:
    """Return 1 where this process's threads, a GPU or an engine's own processes do the work."""
    specs = factory.specs
    if any(spec.python_object is not None for spec in specs):
        return 1  # A copy of the object in another process would not share its state.
    if options.process_count:
        return options.process_count
    uses_gpu = any(spec.checkpoint for spec in specs) and count_gpus() > 0
    if uses_gpu or any(spec.name.startswith("gtp:") for spec in specs):
        return 1
    if any(spec.runs_python for spec in specs) or not factory.game.has_compiled_rules:
        min_game_count = MIN_PYTHON_GAMES_PER_PROCESS
    elif matchup_count > 1 or options.test:
        min_game_count = MIN_COMPILED_GAMES_PER_PROCESS
    else:
        return 1
    total_game_count = matchup_count * options.game_count
    return max(1, min(count_allowed_cores(), total_game_count // min_game_count))


def _list_requests(
    game: Game, matchups: list[tuple[int, ...]], options: TournamentOptions, process_count: int
) -> list[BatchRequest]:
    """Divide the games into batches of whole openings. All matches play the same openings."""
    game_count = options.game_count
    min_request_count = 1 if process_count == 1 else BATCHES_PER_PROCESS * process_count
    batch_count = math.ceil(min_request_count / len(matchups))  # For each match.
    openings_per_batch = math.ceil(
        min(game_count / batch_count, MAX_BATCH_SIZE) / game.player_count
    )
    batch_size = SPRT_BATCH_SIZE if options.test else openings_per_batch * game.player_count
    openings = sample_openings(game, game_count, np.random.default_rng(options.seed))
    return [
        BatchRequest(
            player_indices,
            openings.select_games(start, batch_size),
            np.random.SeedSequence(options.seed, spawn_key=(*player_indices, start)),
            options.is_recorded,
        )
        for start in range(0, game_count, batch_size)
        for player_indices in matchups
    ]


def fill_seats(game: Game, player_indices: Sequence[int]) -> tuple[int, ...]:
    """Return one player for each seat. The last of `player_indices` takes all remaining seats."""
    indices = itertools.chain(player_indices, itertools.repeat(player_indices[-1]))
    return tuple(itertools.islice(indices, game.player_count))


def list_matchups(game: Game, entrant_count: int) -> list[tuple[int, ...]]:
    """Return every combination of entrants that fills the seats, or else one match for all."""
    if entrant_count < min(2, game.player_count):
        minimum = "one player" if game.player_count == 1 else "two players"
        raise RandoriError(f"a match needs at least {minimum}, got {entrant_count}")
    combinations = list(itertools.combinations(range(entrant_count), game.player_count))
    return combinations or [fill_seats(game, range(entrant_count))]


def count_games(factory: PlayerFactory, options: TournamentOptions) -> int:
    """Return the number of games that `play_tournament` plays, unless a test stops it early."""
    matchups = options.matchups or list_matchups(factory.game, len(factory.specs))
    return len(matchups) * round_game_count(factory.game, options.game_count)


def play_tournament(
    factory: PlayerFactory,
    options: TournamentOptions,
    report_progress: Callable[[int], object] = lambda finished_count: None,
) -> Tournament:
    """Play the matches between the players of `factory`.

    Batches are counted in the order of their requests and not as they finish, since the first
    games to finish are the short ones.
    """
    game = factory.game
    names = [spec.name for spec in factory.specs]
    if options.test and game.player_count != 2:
        raise RandoriError(
            f"the SPRT needs a game for two players, and {game.name} is for {game.player_count}"
        )
    options = replace(options, game_count=round_game_count(game, options.game_count))
    matchups = {
        player_indices: Matchup(player_indices)
        for player_indices in options.matchups or list_matchups(game, len(names))
    }
    process_count = _count_processes(factory, len(matchups), options)
    requests = _list_requests(game, list(matchups), options, process_count)
    process_count = min(process_count, len(requests))

    def report_games(batch_game_count: int) -> None:
        counts = [
            options.game_count if matchup.accepted_hypothesis else len(matchup.games)
            for matchup in matchups.values()
        ]
        report_progress(sum(counts) + batch_game_count)

    # This generator is lazy, so it skips the later requests of a pair that a test has stopped.
    pending_requests = (
        request for request in requests if not matchups[request.player_indices].accepted_hypothesis
    )
    with contextlib.closing(
        match_batches.play_batches(factory, pending_requests, process_count, report_games)
    ) as batches:
        for batch in batches:
            matchup = matchups[batch.player_indices]
            if not matchup.accepted_hypothesis:
                matchup.add_batch(batch, options.test)
                report_games(0)
            if all(matchup.accepted_hypothesis for matchup in matchups.values()):
                break
    return Tournament(game, names, options, list(matchups.values()))


def list_pairings(player_count: int) -> list[tuple[int, int]]:
    """Pair player 0, the anchor, with everyone, and the rest with their successors in training."""
    pairs = itertools.combinations(range(player_count), 2)
    return [
        (first, second)
        for first, second in pairs
        if first == 0 or second - first <= MAX_PAIRING_DISTANCE
    ]
