"""Self-play with training disabled, so that the workers and the transport can be measured."""

from dataclasses import dataclass

from randori.algorithms.base import Setup, Trainer
from randori.algorithms.zero.algorithm import Zero


@dataclass(frozen=True)
class IngestOnlyAlgorithm(Zero):
    """An algorithm whose learner validates records and fills its window, but never trains."""

    def trainer(self, setup: Setup) -> Trainer:
        trainer = super().trainer(setup)
        trainer.has_work = lambda: False
        return trainer
