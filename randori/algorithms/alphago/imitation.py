"""Stage 1, behaviour cloning: workers sample recorded positions; the learner fits their moves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from randori.algorithms.alphago.policies import GoSetup
from randori.algorithms.alphago.stage import GeneratorActor, NetworkStage
from randori.algorithms.base import Actor, Examiner, Experience, Trainer
from randori.core.arrays import Array, Arrays, Metrics, select_key_prefix
from randori.core.settings import NonNegativeFloat, PositiveInt
from randori.games.go.sgf.corpus import Corpus

# Positions times points per position. It covers all of 1,000 held-out games on 9x9.
MAX_VALIDATION_POINTS = 4_000_000
VALIDATION_BATCH_SIZE = 256


def load_corpus(setup: GoSetup) -> Corpus:
    return Corpus(**select_key_prefix("records", setup.given))


def create_accuracy_validator(
    setup: GoSetup, create_logit_function: Callable[[Arrays], Callable[[Array], Array]]
) -> Examiner:
    """Measures the fraction of held-out moves, except passes, that the greedy policy predicts."""
    game = setup.task
    corpus = load_corpus(setup)
    held_out_positions = setup.rng.permutation(corpus.list_positions(game, held_out=True))
    positions = held_out_positions[: MAX_VALIDATION_POINTS // game.pass_action]

    def validate_weights(weights: Arrays) -> Metrics:
        compute_logits = create_logit_function(weights)
        correct_count = 0
        for start in range(0, len(positions), VALIDATION_BATCH_SIZE):
            batch = positions[start : start + VALIDATION_BATCH_SIZE]
            states, actions, _ = corpus.build_examples(game, batch, np.zeros_like(batch))
            correct_count += int(np.sum(compute_logits(states).argmax(axis=1) == actions))
        return {"accuracy": correct_count / len(positions)} if len(positions) else {}

    return validate_weights


@dataclass(frozen=True)
class SupervisedPolicyStage(NetworkStage):
    """The stage that trains the policy network to predict the moves of recorded games."""

    batches_per_record: PositiveInt
    value_weight: NonNegativeFloat

    score = "accuracy", "{:.1%} of held-out moves"

    def actor(self, setup: GoSetup) -> Actor:
        return _ObservationSampler(setup, self.batch_size * self.batches_per_record)

    def trainer(self, setup: GoSetup) -> Trainer:
        # Deferred: it imports PyTorch, which is slow and which workers do not need.
        from randori.algorithms.alphago.trainers import SupervisedPolicyTrainer

        return SupervisedPolicyTrainer(self, setup)

    def examiner(self, setup: GoSetup) -> Examiner:
        def create_logit_function(weights: Arrays) -> Callable[[Array], Array]:
            policy = self.evaluator(setup, weights, exact=True)
            return lambda states: policy(states)[0]

        return create_accuracy_validator(setup, create_logit_function)


class _ObservationSampler(GeneratorActor):
    """An actor that samples positions and encodes their planes, which would limit a GPU learner."""

    def __init__(self, setup: GoSetup, position_count: int) -> None:
        super().__init__(setup)
        self._position_count = position_count

    def generate_experience(self) -> Iterator[Experience]:
        game = self.game
        position_count = self._position_count
        corpus = load_corpus(self.setup)
        positions = corpus.list_positions(game, held_out=False)
        while True:
            symmetries = self.rng.integers(len(game.action_maps), size=position_count)
            sampled_positions = self.rng.choice(positions, position_count)
            states, actions, outcomes = corpus.build_examples(game, sampled_positions, symmetries)
            planes = game.observe(states).reshape(position_count, -1, game.pass_action)
            action_masks = game.legal(states)
            action_masks[np.arange(position_count), actions] = True
            action_masks[:, game.pass_action] = False
            # Every plane of Go has one value on some points and 0 on the rest, so a bit mask
            # and that value describe it.
            is_non_zero = planes != 0
            first_non_zero = is_non_zero.argmax(2)[..., None]
            arrays = {
                "marks": np.packbits(is_non_zero, axis=2),
                "levels": np.take_along_axis(planes, first_non_zero, 2)[..., 0],
                "allowed": action_masks,
                "actions": actions,
                "outcomes": np.nan_to_num(outcomes),
                "has_outcome": ~np.isnan(outcomes),
            }
            yield Experience(position_count, 0, arrays)
