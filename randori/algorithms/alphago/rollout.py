"""Stage 2: the rollout policy learns the recorded moves, by plain stochastic gradient ascent."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from randori.algorithms.alphago.imitation import create_accuracy_validator, load_corpus
from randori.algorithms.alphago.policies import GoSetup, RolloutPolicy
from randori.algorithms.alphago.stage import AlphaGoStage, GeneratorActor
from randori.algorithms.base import Actor, Examiner, Experience, Trainer
from randori.algorithms.schedule import Schedule
from randori.core.arrays import Array, Arrays, Metrics
from randori.core.errors import RandoriError
from randori.games.go import rollouts
from randori.inference.batches import InferenceFunction

STEPS_PER_MESSAGE = 2048


@dataclass(frozen=True)
class RolloutPolicyStage(AlphaGoStage):
    """The stage that trains the linear rollout policy to predict the moves of recorded games."""

    learning_rate: Schedule

    score = "accuracy", "{:.1%} of held-out moves"

    def __post_init__(self) -> None:
        self.reject_loss_terms()

    def actor(self, setup: GoSetup) -> Actor:
        return _PositionIndexSampler(setup)

    def trainer(self, setup: GoSetup) -> Trainer:
        return RolloutTrainer(self, setup)

    def evaluator(self, setup: GoSetup, weights: Arrays, exact: bool = False) -> InferenceFunction:
        return RolloutPolicy(weights, setup.rng)

    def examiner(self, setup: GoSetup) -> Examiner:
        return create_accuracy_validator(
            setup, lambda weights: RolloutPolicy(weights, setup.rng).compute_logits
        )


class _PositionIndexSampler(GeneratorActor):
    """An actor that sends only indices, since features take longer to send than to compute."""

    def generate_experience(self) -> Iterator[Experience]:
        position_count = len(load_corpus(self.setup).list_positions(self.game, held_out=False))
        while True:
            indices = self.rng.integers(position_count, size=STEPS_PER_MESSAGE)
            yield Experience(STEPS_PER_MESSAGE, 0, {"picks": indices})


class RolloutTrainer(Trainer):
    """A trainer that makes one pass of stochastic gradient ascent over each `Experience`."""

    def __init__(self, settings: RolloutPolicyStage, setup: GoSetup) -> None:
        self._settings = settings
        self._game = setup.task
        self._rng = setup.rng
        self._corpus = load_corpus(setup)
        self._positions = self._corpus.list_positions(self._game, held_out=False)
        self._weights = np.zeros(rollouts.WEIGHT_COUNT, np.float32)
        self._pending_positions: deque[Array] = deque()

    def add(self, experience: Experience) -> None:
        indices = experience.take("picks", np.int64, experience.steps, below=len(self._positions))
        self._pending_positions.append(self._positions[indices])

    def has_work(self) -> bool:
        return bool(self._pending_positions)

    def update(self, progress: float) -> Metrics:
        positions = self._pending_positions.popleft()
        learning_rate = self._settings.learning_rate.at(progress)
        symmetries = self._rng.integers(len(self._game.action_maps), size=len(positions))
        states, actions, _ = self._corpus.build_examples(self._game, positions, symmetries)
        self.updates += 1
        return {
            "policy_loss": rollouts.update_weights(states, actions, self._weights, learning_rate)
        }

    def weights(self) -> Arrays:
        return {"weights": self._weights.copy()}

    def start_from(self, weights: Arrays) -> None:
        if np.shape(weights.get("weights", ())) != self._weights.shape:
            raise RandoriError("the saved weights are not those of a rollout policy")
        self._weights[:] = weights["weights"]
