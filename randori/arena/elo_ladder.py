"""The Elo rating during training, on a scale on which one fixed opponent stays at 0.

The fixed opponent gives no information once it loses every game, so the weights also play an
anchor: earlier weights of the run. The anchor's rating is an estimate too, and every evaluation
corrects it, because the evaluated weights link it to the fixed opponent.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from randori.arena.elo import ELO_PER_LOGIT
from randori.core.arrays import Arrays

# Weights with this score against the anchor replace it, since higher scores give imprecise Elo.
ANCHOR_UPDATE_SCORE = 0.8
UNMEASURED_DEVIATION = 150.0  # In Elo, of a rating that was measured for other weights.
MAX_NEWTON_STEP_COUNT = 40
NEWTON_TOLERANCE = 1e-6  # In logits.


class MatchScore(NamedTuple):
    """The points that the evaluated weights scored in one match. A draw is half a point."""

    points: float
    game_count: float

    @classmethod
    def from_win_share(cls, win_share: float, game_count: int, player_count: int) -> MatchScore:
        """Convert a match against `player_count - 1` copies of one opponent to a two-player score.

        In Luce's model, a player wins in proportion to its strength. The odds against one copy
        are therefore the odds against all of them, multiplied by their number.
        """
        points = win_share * game_count
        return cls(points, points + (game_count - points) / (player_count - 1))

    @property
    def fraction(self) -> float:
        return self.points / self.game_count


class Rating(NamedTuple):
    """A Gaussian estimate of a player's Elo."""

    elo: float
    deviation: float


class EloAnchor(NamedTuple):
    """The earlier weights that Elo is measured against, and their rating."""

    weights: Arrays
    elo: float
    deviation: float = UNMEASURED_DEVIATION


def fit_ratings_with_anchor(
    fixed_score: MatchScore, anchor_score: MatchScore, anchor_rating: Rating
) -> tuple[Rating, Rating]:
    """Return the posterior ratings of the evaluated weights and of the anchor (Bradley-Terry).

    A prior of one draw against the anchor keeps the ratings finite. A prior against the fixed
    opponent would lower them at every evaluation in which that opponent loses all games.
    """
    design = np.array([[1.0, 0.0], [1.0, -1.0]])  # [matches, players]: each strength difference.
    points = np.array([fixed_score.points, anchor_score.points + 0.5])
    game_counts = np.array([fixed_score.game_count, anchor_score.game_count + 1])
    prior_mean = anchor_rating.elo / ELO_PER_LOGIT
    prior_precision = np.diag([0.0, (ELO_PER_LOGIT / anchor_rating.deviation) ** 2])

    strengths = np.full(2, prior_mean)
    for _ in range(MAX_NEWTON_STEP_COUNT):
        win_rates = 1 / (1 + np.exp(-design @ strengths))
        gradient = design.T @ (points - game_counts * win_rates)
        gradient -= prior_precision @ (strengths - prior_mean)
        information = game_counts * win_rates * (1 - win_rates)
        covariance = np.linalg.inv(design.T * information @ design + prior_precision)
        step = covariance @ gradient
        step_length = np.abs(step).max()
        strengths += step / max(1.0, step_length)  # A full step can overshoot.
        if step_length < NEWTON_TOLERANCE:
            break
    elos = (ELO_PER_LOGIT * strengths).tolist()
    deviations = (ELO_PER_LOGIT * np.sqrt(covariance.diagonal())).tolist()
    return Rating(elos[0], deviations[0]), Rating(elos[1], deviations[1])


def _rate_against_fixed_opponent(score: MatchScore) -> Rating:
    """Return the rating from one match, with a prior of one draw."""
    won_points = score.points + 0.5
    lost_points = score.game_count - score.points + 0.5
    elo = ELO_PER_LOGIT * np.log(won_points / lost_points)
    deviation = ELO_PER_LOGIT * np.sqrt(1 / won_points + 1 / lost_points)
    return Rating(float(elo), float(deviation))


def rate_weights(
    weights: Arrays,
    fixed_score: MatchScore,
    anchor: EloAnchor | None,
    play_opponent: Callable[[Arrays | None], MatchScore],
) -> tuple[float, EloAnchor | None]:
    """Return the Elo of `weights`, and the anchor for the next evaluation.

    `play_opponent` plays a new match against other weights, or with None against the fixed
    opponent. A match that promotes `weights` is more often lucky than not, so the new anchor is
    rated by a rematch. Otherwise every promotion would inflate all later ratings.
    """
    if anchor is None:
        elo = _rate_against_fixed_opponent(fixed_score).elo
        if not _is_promotion(fixed_score):
            return elo, None
        return elo, EloAnchor(weights, *_rate_against_fixed_opponent(play_opponent(None)))

    prior = Rating(anchor.elo, anchor.deviation)
    anchor_score = play_opponent(anchor.weights)
    rating, anchor_rating = fit_ratings_with_anchor(fixed_score, anchor_score, prior)
    if not _is_promotion(anchor_score):
        return rating.elo, EloAnchor(anchor.weights, *anchor_rating)
    rematch_rating, _ = fit_ratings_with_anchor(fixed_score, play_opponent(anchor.weights), prior)
    return rating.elo, EloAnchor(weights, *rematch_rating)


def _is_promotion(score: MatchScore) -> bool:
    return score.points >= ANCHOR_UPDATE_SCORE * score.game_count
