"""Stage 4: a value network learns to predict the outcome of play by the stage 3 policy."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from randori.algorithms.alphago.imitation import VALIDATION_BATCH_SIZE
from randori.algorithms.alphago.policies import (
    MASKED_LOGIT,
    GoNetworkPolicy,
    GoSetup,
    create_policy_sampler,
    create_random_sampler,
    get_black_outcomes,
    play_games,
    run_to_completion,
)
from randori.algorithms.alphago.stage import GeneratorActor, NetworkStage, replay_games
from randori.algorithms.base import Actor, Algorithm, Examiner, Experience, Trainer
from randori.core.arrays import Array, Arrays, Metrics, select_key_prefix
from randori.core.settings import PositiveFloat, PositiveInt
from randori.games.go.game import Go
from randori.games.rules import MOVER, PLY
from randori.inference.batches import InferenceFunction

SL_INDEX, RANDOM_INDEX, RL_INDEX = range(3)  # Among a game's samplers.


def assign_value_game_policies(game: Go, random_plies: Array) -> Array:
    """The index of the sampler that makes each move: [games, max_moves].

    Game i has a random move at `random_plies[i]`, with the cloned policy before it and the stage 3
    policy after it.
    """
    plies = np.arange(game.max_moves)
    policy_indices: Array = RANDOM_INDEX + np.sign(plies - random_plies[:, None])
    return policy_indices


def extract_labelled_positions(experience: Experience, game: Go) -> tuple[Array, Array]:
    """The states that `experience` selects, and the outcome for each one's current player."""
    lengths, final_states, states = replay_games(experience, game)
    position_indices = experience.take("picks", np.int64, experience.steps, below=len(states))
    selected_states = states[position_indices]
    black_outcomes = get_black_outcomes(final_states).repeat(lengths)[position_indices]
    outcomes = black_outcomes * (1 - 2 * selected_states[:, MOVER])
    return selected_states, outcomes.astype(np.float32)


class _ValuePositionSampler(GeneratorActor):
    """An actor that plays games with one random move, and selects positions after that move."""

    def __init__(self, setup: GoSetup, game_count: int, positions_per_game: int) -> None:
        super().__init__(setup)
        self._game_count = game_count
        self._positions_per_game = positions_per_game
        sl_sampler, rl_sampler = (
            create_policy_sampler(
                GoNetworkPolicy(setup, select_key_prefix(stage, setup.given)), 1, self.rng
            )
            for stage in ("sl", "rl")
        )
        self._samplers = [sl_sampler, create_random_sampler(self.game, self.rng), rl_sampler]

    def generate_experience(self) -> Iterator[Experience | None]:
        while True:
            experience = yield from self.sample_experience()
            yield experience

    def sample_experience(self) -> Generator[None, None, Experience | None]:
        # After as many moves as the board has points, the outcome is almost decided.
        ply_limit = self.game.pass_action
        random_plies = self.rng.integers(ply_limit, size=self._game_count)
        policy_indices = assign_value_game_policies(self.game, random_plies)
        games = yield from play_games(self.game, self._samplers, policy_indices)

        lengths = games.final_states[:, PLY]
        offsets = lengths.cumsum() - lengths
        position_indices: list[int] = []
        for offset, first_ply, length in zip(offsets, random_plies + 1, lengths, strict=True):
            later_plies = self.rng.permutation(np.arange(first_ply + 1, min(ply_limit, length)))
            selected_plies = [first_ply, *later_plies][: self._positions_per_game]
            position_indices += [offset + ply for ply in selected_plies if ply < length]
        if not position_indices:
            return None
        arrays = games.to_arrays() | {"picks": np.array(position_indices, np.int64)}
        metrics = {"game_length": float(lengths.mean())}
        return Experience(len(position_indices), self._game_count, arrays, metrics)


class _ValueOnlyPolicy(GoNetworkPolicy):
    """A value network with a uniform policy, since this stage does not train the policy head."""

    def __call__(self, states: Array) -> tuple[Array, Array]:
        logits, values = super().__call__(states)
        return np.where(logits > MASKED_LOGIT, np.float32(0), MASKED_LOGIT), values


@dataclass(frozen=True)
class ValueNetworkStage(NetworkStage):
    """The stage that trains the value network by regression on game outcomes."""

    games: PositiveInt
    exam_games: PositiveInt
    positions_per_game: PositiveInt
    samples_per_step: PositiveFloat
    window_steps: PositiveInt

    score = "error_reduction", "held-out error {:.0%} below a constant's"
    player_search = Algorithm.player_search  # It has no policy, so its player searches.

    def actor(self, setup: GoSetup) -> Actor:
        return _ValuePositionSampler(setup, self.games, self.positions_per_game)

    def trainer(self, setup: GoSetup) -> Trainer:
        # Deferred: it imports PyTorch, which is slow and which workers do not need.
        from randori.algorithms.alphago.trainers import ValueTrainer

        return ValueTrainer(self, setup)

    def evaluator(self, setup: GoSetup, weights: Arrays, exact: bool = False) -> InferenceFunction:
        return _ValueOnlyPolicy(setup, weights, "float32" if exact else "auto")

    def examiner(self, setup: GoSetup) -> Examiner:
        """Measures the error on one position from each of `exam_games` held-out games."""
        sampler = _ValuePositionSampler(setup, self.exam_games, positions_per_game=1)
        held_out = run_to_completion(sampler.sample_experience())
        if held_out is None:
            return lambda weights: {}
        states, outcomes = extract_labelled_positions(held_out, setup.task)
        batches = np.array_split(states, 1 + len(states) // VALIDATION_BATCH_SIZE)

        def validate_weights(weights: Arrays) -> Metrics:
            network = GoNetworkPolicy(setup, weights, "float32")
            values = np.concatenate([network(batch)[1] for batch in batches])
            error = float(np.mean((values - outcomes) ** 2))
            constant_error = float(outcomes.var())
            reduction = 1 - error / constant_error if constant_error else 0.0
            return {
                "held_out_error": error,
                "constant_error": constant_error,
                "error_reduction": reduction,
            }

        return validate_weights
