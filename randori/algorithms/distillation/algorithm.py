"""The `distill` stage: self-play's learner, fed with recorded games in place of new ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from randori.algorithms.base import Actor, BoardGameAlgorithm, Experience, Setup, Trainer
from randori.algorithms.distillation.corpus import Corpus
from randori.algorithms.zero.settings import LearnSettings
from randori.core.arrays import Arrays, select_key_prefix
from randori.core.settings import NonNegativeFloat, PositiveFloat, PositiveInt
from randori.core.task import Task
from randori.games.game import Game
from randori.inference.batches import InferenceFunction
from randori.inference.factory import Precision, create_inference_function
from randori.networks.shapes import BoardNetwork, Network
from randori.search.search import HIDDEN_INFORMATION_REASON

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Distillation(BoardGameAlgorithm[Game, BoardNetwork]):
    """Supervised learning of the policies and values in recorded games, or of their moves."""

    max_epochs: PositiveFloat
    recency_exponent: NonNegativeFloat
    record_steps: PositiveInt
    learn: LearnSettings

    acts_on_weights = False

    def check(self, task: Task, network: Network) -> None:
        if isinstance(task, Game) and task.has_hidden_information:
            raise ValueError(f"{HIDDEN_INFORMATION_REASON}, without records=")
        if not (isinstance(task, Game) and isinstance(network, BoardNetwork)):
            raise ValueError("records= needs a board game, and an algorithm such as gumbel_zero")
        network.check(task)

    def get_max_steps(self, records: Arrays) -> int:
        """The number of steps after which the stage has made `max_epochs` passes."""
        return math.ceil(self.max_epochs * Corpus(records).target_count)

    def actor(self, setup: Setup[Game, BoardNetwork]) -> Actor:
        corpus = Corpus(select_key_prefix("records", setup.given))
        exponent = self.recency_exponent if corpus.is_self_play else 0.0
        return GameSampler(corpus, self.record_steps, exponent, setup.rng)

    def trainer(self, setup: Setup[Game, BoardNetwork]) -> Trainer:
        # Deferred: it imports PyTorch, which is slow and which workers do not need.
        from randori.algorithms.zero.trainer import AlphaZeroTrainer

        learn = self.learn
        if not (setup.task.has_territory and setup.network.predicts_territory):
            learn = replace(learn, ownership_weight=0.0, lead_weight=0.0)
        return AlphaZeroTrainer(learn, None, setup, self.get_loss_term_function())

    def evaluator(
        self, setup: Setup[Game, BoardNetwork], weights: Arrays, exact: bool = False
    ) -> InferenceFunction:
        precision: Precision = "float32" if exact else "auto"
        return create_inference_function(
            setup.network, setup.task, weights, setup.hardware, precision
        )


class GameSampler(Actor):
    """An actor that sends recorded games, with a density ∝ (index / game count)^`exponent`.

    Its quantiles are multiples of the golden ratio, which cover the games more evenly than
    independent samples do, and need no permutation in memory.
    """

    def __init__(
        self, corpus: Corpus, record_steps: int, exponent: float, rng: np.random.Generator
    ) -> None:
        self._corpus = corpus
        self._exponent = exponent
        self._games_per_record = math.ceil(record_steps * corpus.game_count / corpus.target_count)
        self._quantile = rng.random()

    def load(self, weights: Arrays) -> None:
        """The games do not depend on the weights."""

    def step(self) -> Experience:
        quantiles = (self._quantile + GOLDEN_RATIO * np.arange(1, self._games_per_record + 1)) % 1
        self._quantile = quantiles[-1]
        game_count = self._corpus.game_count
        indices = (game_count * quantiles ** (1 / (1 + self._exponent))).astype(np.int64)
        return self._corpus.select_games(indices.clip(max=game_count - 1))
