"""Gumbel AlphaZero self-play on Pgx and mctx, fully compiled, with a network of Randori's shape."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import mctx
import pgx
import pgx.experimental

from randori.networks.shapes import ResNet

Layer = tuple[jax.Array, jax.Array]  # A kernel and a bias.
Weights = dict[str, Any]  # A `Layer` by name, except that "blocks" is a list of pairs of layers.
NetworkOutput = tuple[jax.Array, jax.Array]  # Logits [batch, num_actions] and values [batch].
Network = Callable[[jax.Array], NetworkOutput]  # Its input is [batch, rows, columns, planes].

ILLEGAL_LOGIT = -1e9


def apply_constant_network(env: pgx.Env, observations: jax.Array) -> NetworkOutput:
    batch_size = len(observations)
    return jnp.zeros((batch_size, env.num_actions)), jnp.zeros(batch_size)


def apply_planes_network(env: pgx.Env, observations: jax.Array) -> NetworkOutput:
    """Return nearly constant outputs that depend on the input, so that XLA must compute it."""
    logits = jnp.zeros((len(observations), env.num_actions))
    return logits, 1e-9 * observations.sum((1, 2, 3))


def initialize_weights(env: pgx.Env, network_config: ResNet, key: jax.Array) -> Weights:
    """Each block's second layer is scaled down, which replaces batch normalisation at no cost."""
    row_count, column_count, plane_count = env.observation_shape
    keys = iter(jax.random.split(key, 100))

    def create_layer(*shape: int, scale: float = 1.0) -> Layer:
        kernel = scale * jax.nn.initializers.he_normal()(next(keys), shape)
        return kernel, jnp.zeros(shape[-1])

    channel_count = network_config.channels
    feature_count = network_config.head_channels * row_count * column_count
    return {
        "stem": create_layer(3, 3, plane_count, channel_count),
        "blocks": [
            [create_layer(3, 3, channel_count, channel_count, scale=scale) for scale in (1.0, 0.1)]
            for _ in range(network_config.blocks)
        ],
        "neck": create_layer(1, 1, channel_count, network_config.head_channels),
        "policy": create_layer(feature_count, env.num_actions, scale=0.1),
        "hidden": create_layer(feature_count, network_config.head_units),
        "value": create_layer(network_config.head_units, 1, scale=0.1),
    }


def _apply_convolution(layer: Layer, features: jax.Array) -> jax.Array:
    kernel, bias = layer
    layouts = ("NHWC", "HWIO", "NHWC")
    return bias + jax.lax.conv_general_dilated(
        features, kernel, window_strides=(1, 1), padding="SAME", dimension_numbers=layouts
    )


def _apply_dense_layer(layer: Layer, features: jax.Array) -> jax.Array:
    kernel, bias = layer
    return features @ kernel + bias


def apply_residual_network(weights: Weights, observations: jax.Array) -> NetworkOutput:
    stem_kernel, _ = weights["stem"]
    features = observations.astype(stem_kernel.dtype)
    features = jax.nn.relu(_apply_convolution(weights["stem"], features))
    for first_layer, second_layer in weights["blocks"]:
        hidden = jax.nn.relu(_apply_convolution(first_layer, features))
        features = jax.nn.relu(features + _apply_convolution(second_layer, hidden))
    features = jax.nn.relu(_apply_convolution(weights["neck"], features))
    features = features.reshape(len(features), -1)
    hidden = jax.nn.relu(_apply_dense_layer(weights["hidden"], features))
    values = jnp.tanh(_apply_dense_layer(weights["value"], hidden))[:, 0]
    logits = _apply_dense_layer(weights["policy"], features)
    return logits.astype(jnp.float32), values.astype(jnp.float32)


def _get_rewards(states: pgx.State, players: jax.Array) -> jax.Array:
    return states.rewards[jnp.arange(len(players)), players]


def run_search(
    env: pgx.Env,
    network: Network,
    states: pgx.State,
    key: jax.Array,
    simulation_count: int,
    root_temperature: float = 1.0,
) -> mctx.PolicyOutput:
    """Search each state with Gumbel MuZero's policy. Every simulation evaluates the network."""

    def expand_nodes(
        parameters: None, key: jax.Array, actions: jax.Array, parents: pgx.State
    ) -> tuple[mctx.RecurrentFnOutput, pgx.State]:
        children = jax.vmap(env.step)(parents, actions)
        logits, values = network(children.observation)
        output = mctx.RecurrentFnOutput(
            reward=_get_rewards(children, parents.current_player),
            discount=jnp.where(children.terminated, 0.0, -1.0),
            prior_logits=jnp.where(children.legal_action_mask, logits, ILLEGAL_LOGIT),
            value=jnp.where(children.terminated, 0.0, values),
        )
        return output, children

    logits, values = network(states.observation)
    root = mctx.RootFnOutput(prior_logits=logits / root_temperature, value=values, embedding=states)
    return mctx.gumbel_muzero_policy(
        params=None,
        rng_key=key,
        root=root,
        recurrent_fn=expand_nodes,
        num_simulations=simulation_count,
        invalid_actions=~states.legal_action_mask,
        qtransform=partial(mctx.qtransform_completed_by_mix_value, rescale_values=False),
    )


def step_with_auto_reset(
    env: pgx.Env, states: pgx.State, actions: jax.Array, key: jax.Array
) -> tuple[pgx.State, jax.Array, jax.Array]:
    """Return the next states, the rewards of the players who moved, and which games have ended."""
    step = jax.vmap(pgx.experimental.auto_reset(env.step, env.init))
    next_states = step(states, actions, jax.random.split(key, len(actions)))
    rewards = _get_rewards(next_states, states.current_player)
    has_ended = next_states.terminated
    return next_states.replace(terminated=jnp.zeros_like(has_ended)), rewards, has_ended


class PgxSelfPlay:
    """A batch of self-play games, in which one compiled call searches and plays a move in each.

    `evaluator_name` is "constant", "planes" or "network"; benchmarks/self_play.py explains them.
    """

    def __init__(
        self,
        env_name: str,
        evaluator_name: str,
        network_config: ResNet,
        simulation_count: int,
        game_count: int,
        dtype: str = "float32",
    ) -> None:
        env = pgx.make(env_name)
        self._key = jax.random.key(1)
        weights = initialize_weights(env, network_config, self._key)
        weights = jax.tree.map(lambda array: array.astype(dtype), weights)
        network = {
            "constant": partial(apply_constant_network, env),
            "planes": partial(apply_planes_network, env),
            "network": partial(apply_residual_network, weights),
        }[evaluator_name]
        self._simulations_per_call = simulation_count * game_count

        def play_moves(states: pgx.State, key: jax.Array) -> tuple[pgx.State, jax.Array, jax.Array]:
            key, search_key, reset_key = jax.random.split(key, 3)
            output = run_search(env, network, states, search_key, simulation_count)
            states, _, _ = step_with_auto_reset(env, states, output.action, reset_key)
            return states, key, output.action_weights

        self._play_moves = jax.jit(play_moves)
        self._states = jax.jit(jax.vmap(env.init))(jax.random.split(self._key, game_count))
        for _ in range(2):  # Compile and warm up.
            self.measure_rate(0)

    def measure_rate(self, seconds: float) -> float:
        """Play at least one move, for `seconds`, and return the simulations per second."""
        start_time = time.perf_counter()
        call_count = 0
        while not call_count or time.perf_counter() - start_time < seconds:
            self._states, self._key, policy_targets = self._play_moves(self._states, self._key)
            policy_targets.block_until_ready()
            call_count += 1
        return call_count * self._simulations_per_call / (time.perf_counter() - start_time)
