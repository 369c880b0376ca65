"""A complete Gumbel AlphaZero training loop for Connect Four on Pgx, mctx and Optax.

It follows conf/family/zero.yaml where those libraries allow: the network's shape, random openings,
a root temperature, λ-returns, a growing replay window, mirroring, Muon, annealing and averaged
weights. Its input is Pgx's planes, which hold only the stones, and mctx has no proofs and no cache.
"""

import math
import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pgx

from benchmarks.pgx_peer import (
    ILLEGAL_LOGIT,
    Weights,
    apply_residual_network,
    initialize_weights,
    run_search,
    step_with_auto_reset,
)
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.core.arrays import Array
from randori.inference.batches import InferenceFunction
from randori.networks.shapes import ResNet

ENV = pgx.make("connect_four")
POSITION_DTYPE = np.dtype(
    [
        ("planes", np.bool_, ENV.observation_shape),
        ("legal", np.bool_, (ENV.num_actions,)),
        ("policies", np.float32, (ENV.num_actions,)),
        ("values", np.float32),
    ]
)
BATCH_SIZE_MULTIPLE = 16  # JAX compiles each batch size separately, so inference pads to these.


@dataclass(frozen=True)
class TrainingSettings:
    """The hyperparameters of the peer's training loop."""

    game_count: int = 128
    moves_per_iteration: int = 32  # In each game, between two phases of training.
    simulation_count: int = 32
    batch_size: int = 256
    samples_per_step: float = 2.0
    learning_rate: float = 0.003
    value_lambda: float = 0.8


class _Games(NamedTuple):
    """The self-play games in progress."""

    states: pgx.State  # [games]
    opening_lengths: jax.Array  # int [games]: the number of random moves at the start.


class _Transition(NamedTuple):
    """One move of each game, as the computation of λ-returns needs it."""

    search_values: jax.Array  # float [games]
    rewards: jax.Array  # float [games]: of the player who moved.
    has_ended: jax.Array  # bool [games]
    is_random: jax.Array  # bool [games]


def _sample_opening_lengths(key: jax.Array, game_count: int) -> jax.Array:
    return jnp.maximum(0, jax.random.randint(key, (game_count,), -4, 13))


@partial(jax.jit, static_argnums=0)
def _play_games(
    settings: TrainingSettings, weights: Weights, games: _Games, key: jax.Array
) -> tuple[_Games, list[jax.Array]]:
    """Return the advanced games, and one array for each field of `POSITION_DTYPE`."""
    network = partial(apply_residual_network, weights)

    def play_move(games: _Games, key: jax.Array):
        search_key, move_key, reset_key, opening_key = jax.random.split(key, 4)
        states = games.states
        output = run_search(
            ENV, network, states, search_key, settings.simulation_count, root_temperature=1.5
        )
        is_random = states._step_count < games.opening_lengths
        random_actions = jax.random.categorical(move_key, jnp.log(states.legal_action_mask))
        actions = jnp.where(is_random, random_actions, output.action)
        next_states, rewards, has_ended = step_with_auto_reset(ENV, states, actions, reset_key)
        new_lengths = _sample_opening_lengths(opening_key, settings.game_count)
        opening_lengths = jnp.where(has_ended, new_lengths, games.opening_lengths)

        summary = output.search_tree.summary()
        q_values = jnp.where(summary.visit_counts > 0, summary.qvalues, summary.value[:, None])
        search_values = (output.action_weights * q_values).sum(1)
        positions = states.observation, states.legal_action_mask, output.action_weights
        transition = _Transition(search_values, rewards, has_ended, is_random)
        return _Games(next_states, opening_lengths), (positions, transition)

    def compute_returns(next_returns: jax.Array, transition: _Transition):
        decay = jnp.where(transition.is_random, 0, settings.value_lambda)
        outcomes = jnp.where(transition.has_ended, transition.rewards, -next_returns)
        returns = (1 - decay) * transition.search_values + decay * outcomes
        return returns, returns

    move_keys = jax.random.split(key, settings.moves_per_iteration)
    games, (positions, transitions) = jax.lax.scan(play_move, games, move_keys)
    _, bootstrap_values = network(games.states.observation)
    _, returns = jax.lax.scan(compute_returns, bootstrap_values, transitions, reverse=True)
    return games, [array.reshape(-1, *array.shape[2:]) for array in (*positions, returns)]


def _compute_loss(
    weights: Weights,
    planes: jax.Array,
    legal_masks: jax.Array,
    policies: jax.Array,
    returns: jax.Array,
) -> jax.Array:
    logits, values = apply_residual_network(weights, planes)
    legal_logits = jnp.where(legal_masks, logits, ILLEGAL_LOGIT)
    policy_loss = optax.softmax_cross_entropy(legal_logits, policies)
    return (policy_loss + (values - returns) ** 2).mean()


def _get_muon_dimensions(array: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """Select Muon for the residual blocks' kernels. None selects Adam."""
    is_block_kernel = array.ndim == 4 and array.shape[2] == array.shape[3]
    return optax.contrib.MuonDimensionNumbers((0, 1, 2), 3) if is_block_kernel else None


def _create_optimiser(learning_rate: float) -> optax.GradientTransformation:
    return optax.contrib.muon(
        learning_rate,
        weight_decay=0.03,
        adam_weight_decay=0.03,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=partial(jax.tree.map, _get_muon_dimensions),
    )


@jax.jit
def _apply_gradient_step(
    weights: Weights,
    average_weights: Weights,
    optimiser_state: optax.OptState,
    learning_rate: float,
    batch: list[jax.Array],
) -> tuple[Weights, Weights, optax.OptState]:
    gradients = jax.grad(_compute_loss)(weights, *batch)
    optimiser = _create_optimiser(learning_rate)
    updates, optimiser_state = optimiser.update(gradients, optimiser_state, weights)
    weights = optax.apply_updates(weights, updates)
    return weights, optax.incremental_update(weights, average_weights, 0.05), optimiser_state


def _sample_batch(
    replay_buffer: ReplayBuffer, batch_size: int, window_size: int, rng: np.random.Generator
) -> list[Array]:
    """Return one array for each field of `POSITION_DTYPE`, with every second position mirrored."""
    positions = replay_buffer.sample_rows(batch_size, window_size, rng)
    mirrored = positions[::2]
    for name, column_axis in (("planes", 2), ("legal", 1), ("policies", 1)):
        mirrored[name] = np.flip(mirrored[name], column_axis)
    return [positions[name].copy() for name in POSITION_DTYPE.names]


def train_network(
    network_config: ResNet, settings: TrainingSettings, seconds: float, seed: int = 0
) -> tuple[Weights, int]:
    """Return the averaged weights and the number of positions. `seconds` includes compilation."""
    start_time = time.monotonic()
    rng = np.random.default_rng(seed)
    key = jax.random.key(seed)
    weights = initialize_weights(ENV, network_config, key)
    average_weights = weights
    optimiser_state = _create_optimiser(0.0).init(weights)
    replay_buffer = ReplayBuffer(POSITION_DTYPE, 2_000_000, 1024)
    states = jax.vmap(ENV.init)(jax.random.split(key, settings.game_count))
    games = _Games(states, _sample_opening_lengths(key, settings.game_count))
    positions_per_iteration = settings.game_count * settings.moves_per_iteration
    samples_per_iteration = positions_per_iteration * settings.samples_per_step
    position_count = 0
    while (progress := (time.monotonic() - start_time) / seconds) < 1:
        key = jax.random.fold_in(key, position_count)
        games, arrays = _play_games(settings, average_weights, games, key)
        columns = dict(zip(POSITION_DTYPE.names, map(np.asarray, arrays), strict=True))
        replay_buffer.append_rows(**columns)
        position_count += positions_per_iteration
        window_size = 10_000 + int(0.3 * position_count)
        learning_rate = settings.learning_rate * min(1, max(0.03, 2 - 2 * progress))
        for _ in range(int(samples_per_iteration / settings.batch_size)):
            batch = _sample_batch(replay_buffer, settings.batch_size, window_size, rng)
            weights, average_weights, optimiser_state = _apply_gradient_step(
                weights, average_weights, optimiser_state, learning_rate, batch
            )
    return average_weights, position_count


def create_inference_function(weights: Weights) -> InferenceFunction:
    """Adapt the network to Randori's planes, whose first two are the stones, bottom row first."""
    network = partial(jax.jit(apply_residual_network), weights)

    def evaluate_planes(planes: Array) -> tuple[Array, Array]:
        batch_size = len(planes)
        padded_size = BATCH_SIZE_MULTIPLE * math.ceil(batch_size / BATCH_SIZE_MULTIPLE)
        observations = np.zeros((padded_size, *ENV.observation_shape), np.float32)
        observations[:batch_size] = planes[:, :2, ::-1].transpose(0, 2, 3, 1)
        logits, values = network(observations)
        return np.array(logits)[:batch_size], np.array(values)[:batch_size]

    return evaluate_planes
