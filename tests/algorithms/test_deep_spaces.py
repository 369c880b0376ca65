"""The deep algorithms learn on each kind of space and network, and accept loss terms."""

import dataclasses

import numpy as np
import pytest
import torch
from gymnasium import spaces

import randori
from randori.algorithms.base import Experience
from randori.algorithms.deep.trajectories import get_next_rows, unpack_trajectories
from randori.algorithms.policy_gradient.on_policy_trainer import compute_importance_weights
from randori.arena.agent import Agent
from randori.arena.episodes import play_episodes
from randori.core.errors import RandoriError
from randori.envs.observation_parts import split_space
from randori.envs.spaces import ActionEncoding, Vectors
from randori.export import export_onnx
from randori.inference.onnx_inference import open_session
from randori.networks.encoders import PartSplitter
from randori.networks.normalisation import ObservationNormaliser
from tests.helpers import compose_config, run_training

USER_ENV_PREFIX = "env=tests.user_envs:"
DQN_OVERRIDES = "algorithm=dqn", "algorithm.warmup_steps=0"
NETWORK_SOURCE = """
from dataclasses import dataclass

import torch

from randori.networks.shapes import EncoderNetwork


class Flattener(torch.nn.Module):
    def forward(self, tensors):
        return torch.cat([tensor.flatten(1) for tensor in tensors.values()], dim=1)


@dataclass(frozen=True)
class Linear(EncoderNetwork):
    def build_encoder(self, shapes):
        return Flattener()
"""


def collect_record(actor):
    while not (experience := actor.step()):
        pass
    return experience


def train_in_process(config, record_count, algorithm=None):
    """Alternate one actor and the trainer, without Redis. Return the weights and last metrics."""
    algorithm = algorithm or config.algorithm
    actor = algorithm.actor(dataclasses.replace(config.make_setup("worker"), is_repeatable=True))
    trainer = algorithm.trainer(config.make_setup("learner"))
    for record_index in range(record_count):
        actor.load(trainer.weights())
        trainer.add(collect_record(actor))
        while trainer.has_work():
            metrics = trainer.update(record_index / record_count)
    actor.close()
    return trainer.weights(), metrics


def train_agent(record_count, *overrides):
    config = compose_config(*overrides)
    weights, _ = train_in_process(config, record_count)
    return Agent(config.env, config.create_policy(weights))


@pytest.mark.parametrize(
    "kwargs",
    [
        "{base:50000,step:1000,dtype:float32,nesting:dict}",
        "{base:1.7e9,step:20,dtype:float64,nesting:tuple}",
    ],
)
def test_nested_box_is_standardised_in_training_and_in_the_export(kwargs):
    config = compose_config(USER_ENV_PREFIX + "Price-v0", f"env.kwargs={kwargs}")
    weights, _ = train_in_process(config, record_count=4)
    agent = Agent(config.env, config.create_policy(weights))
    env = config.env.make().unwrapped
    assert [agent.act(env.get_observation(index)) for index in range(2)] == [0, 1]
    (logits,) = open_session(export_onnx(config, weights)[0]).run(None, {"input": env.prices})
    assert logits.argmax(1).tolist() == [0, 1]


def test_actions_with_one_bound_are_learned():
    agent = train_agent(20, USER_ENV_PREFIX + "Threshold-v0", "algorithm=ppo", "algorithm.envs=2")
    assert agent.act(0) == pytest.approx([6.5, -6], abs=0.3)


def test_agent_applies_the_mask_in_its_observation():
    agent = train_agent(2, USER_ENV_PREFIX + "MaskObservation-v0")
    for action in range(3):
        assert agent.act({"action_mask": np.eye(3, dtype=np.int8)[action], "state": 0}) == action


@pytest.mark.parametrize(("kind", "expected_action"), [("binary", [1, 0, 1]), ("multi", [0, 1])])
@pytest.mark.parametrize(
    "overrides",
    [["algorithm=ppo"], ["algorithm=actor_critic", "algorithm.weight=advantage"], DQN_OVERRIDES],
    ids=["ppo", "actor_critic", "dqn"],
)
def test_actions_with_several_components_are_learned(overrides, kind, expected_action):
    agent = train_agent(8, USER_ENV_PREFIX + "Switches-v0", f"env.kwargs.kind={kind}", *overrides)
    assert agent.act(0).tolist() == expected_action
    assert 0.5 < agent.value(0) < len(expected_action) + 0.5


def test_default_network_learns_from_an_image_and_a_vector_together(rng):
    config = compose_config(USER_ENV_PREFIX + "Beacon-v0", "algorithm.envs=8")
    weights, _ = train_in_process(config, record_count=16)
    assert weights["policy.1.encoders.0.convolutions.0.weight"].shape == (16, 2, 3, 3)
    assert play_episodes(config.env, config.create_policy(weights), 100, rng).returns.mean() > 0.9

    actor = config.algorithm.actor(config.make_setup("worker"))
    actor.load(weights)
    observations = collect_record(actor).arrays["observations"]
    assert observations[0].nbytes == 6 * 6 * 2 + 4


def test_image_is_split_channels_first_and_standardised_by_channel():
    parts = split_space(spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 9, (5, 5, 2), np.uint8)))
    images = torch.zeros(2, 5, 5, 2)
    images[0, :, :, 0] = 4  # The channel has mean 2 and variance 4.
    images[:, 0, :, 1] = 5  # The channel has mean 1 and variance 4.
    observations = torch.cat([torch.eye(2), images.flatten(1)], dim=1)
    normaliser = ObservationNormaliser(parts, np.float32, pools_images=True)
    normaliser.update_moments(observations)
    tensors = PartSplitter(parts)(normaliser(observations))
    assert torch.allclose(tensors["a"], torch.eye(2))
    assert tensors["b"][:, 0, 0, 0].tolist() == pytest.approx([1, -1])
    assert tensors["b"][0, 1, :, 3].tolist() == pytest.approx([2, -0.5, -0.5, -0.5, -0.5])


@pytest.mark.parametrize(
    ("overrides", "env_name"),
    [
        (["algorithm=ppo"], "Locked"),
        (["algorithm=reinforce"], "Locked"),
        (DQN_OVERRIDES, "Locked"),
        (["algorithm=actor_critic", "algorithm.weight=q_value"], "Threshold"),
    ],
)
def test_user_defined_network_trains_with_each_algorithm(overrides, env_name, tmp_path):
    (tmp_path / "mine.py").write_text(NETWORK_SOURCE)
    target = f"network._target_={tmp_path / 'mine.py'}"
    config = compose_config(f"{USER_ENV_PREFIX}{env_name}-v0", target, *overrides)
    name = config.algorithm.submodule_names[0]
    initial_weights = config.algorithm.trainer(config.make_setup("learner")).weights()
    weights, _ = train_in_process(config, record_count=2)
    assert weights[f"{name}.2.weight"].shape == (config.env.actions.size, 1)
    assert not np.allclose(weights[f"{name}.2.weight"], initial_weights[f"{name}.2.weight"])


def add_loss_terms(algorithm, compute_terms):
    methods = {"compute_loss_terms": lambda self, module, tensors: compute_terms(tensors)}
    fields = {field.name: getattr(algorithm, field.name) for field in dataclasses.fields(algorithm)}
    return type("Extended", (type(algorithm),), methods)(**fields)


@pytest.mark.parametrize("algorithm_name", ["ppo", "actor_critic"])
def test_entropy_term_equals_the_built_in_entropy_weight(algorithm_name):
    overrides = f"algorithm={algorithm_name}", USER_ENV_PREFIX + "Locked-v0"
    config = compose_config(*overrides)
    algorithm = add_loss_terms(
        config.algorithm, lambda tensors: {"bonus": -5 * tensors["entropies"].mean()}
    )
    _, metrics = train_in_process(config, 5, algorithm)
    _, expected = train_in_process(compose_config(*overrides, "algorithm.entropy_weight=5"), 5)
    _, plain_metrics = train_in_process(config, 5)
    assert metrics["entropy"] == pytest.approx(expected["entropy"], abs=1e-5)
    assert metrics["entropy"] > plain_metrics["entropy"] + 1e-3
    assert metrics["bonus_term"] == pytest.approx(-5 * metrics["entropy"])


def test_loss_term_changes_what_dqn_learns():
    config = compose_config(*DQN_OVERRIDES, USER_ENV_PREFIX + "Locked-v0")
    algorithm = add_loss_terms(
        config.algorithm, lambda tensors: {"pull": 100 * (tensors["values"] - 1).square().mean()}
    )
    _, metrics = train_in_process(config, 8, algorithm)
    assert metrics["mean_q"] == pytest.approx(1, abs=0.2)  # The rewards are -1 and -2.


@pytest.mark.parametrize(
    ("compute_term", "message"),
    [
        (lambda tensors: tensors["entropies"].mean().detach(), "'bonus' has no gradient"),
        (lambda tensors: tensors["entropies"], "'bonus' must be a scalar"),
    ],
)
def test_ineffective_loss_term_is_rejected(compute_term, message):
    config = compose_config("algorithm=ppo", USER_ENV_PREFIX + "Locked-v0")
    algorithm = add_loss_terms(config.algorithm, lambda tensors: {"bonus": compute_term(tensors)})
    with pytest.raises(RandoriError, match=message):
        train_in_process(config, 1, algorithm)


def test_entropy_term_changes_what_self_play_learns():
    config = compose_config("env=tictactoe", "algorithm.search.simulations=4")
    entropies = []
    for weight in (-10, 10):
        algorithm = add_loss_terms(
            config.algorithm,
            lambda tensors, weight=weight: {"h": weight * tensors["entropies"].mean()},
        )
        _, metrics = train_in_process(config, 3, algorithm)
        assert metrics["h_term"] == pytest.approx(weight * metrics["entropy"], rel=0.02)
        entropies.append(metrics["entropy"])
    assert entropies[0] > entropies[1] + 0.1


def test_tabular_algorithm_rejects_loss_terms():
    with pytest.raises(ValueError, match="cannot use compute_loss_terms"):
        add_loss_terms(compose_config("algorithm=sarsa").algorithm, lambda tensors: {})


def test_importance_weights_are_truncated_ratios():
    log_probs, behaviour_log_probs = torch.tensor([[0.2, 0.6, 0.9], [0.4, 0.4, 0.1]]).log()
    weights = compute_importance_weights(log_probs, behaviour_log_probs)
    assert weights.tolist() == pytest.approx([0.5, 1.5, 2])


def test_ppo_takes_its_ratios_against_the_recorded_probabilities():
    overrides = "algorithm=ppo", "algorithm.epochs=1", "runtime=inline"
    config = compose_config(USER_ENV_PREFIX + "Locked-v0", *overrides)
    trainer = config.algorithm.trainer(config.make_setup("learner"))
    actor = config.algorithm.actor(config.make_setup("worker"))
    actor.load(trainer.weights())
    experience = collect_record(actor)
    # The policy gives ½ to both legal actions. The record claims 0.8 and 0.2 for the acting one.
    experience.arrays["outputs"][:] = np.log([1, 0.8, 0.2])
    rewards = experience.arrays["rewards"]
    advantages = (rewards - rewards.mean()) / rewards.std()
    ratios = np.where(experience.arrays["actions"] == 1, 0.5 / 0.8, 0.5 / 0.2)
    trainer.add(experience)
    metrics = trainer.update(0)
    assert metrics["policy_loss"] == pytest.approx(-np.mean(ratios * advantages), abs=0.02)
    assert metrics["clipped"] == 1


def test_format_1_record_is_converted_to_the_current_encoding(rng):
    encoding = Vectors(spaces.Box(0, 255, (5, 5), np.uint8))
    frames = rng.integers(256, size=(4, 25)).astype(np.float32)
    arrays = {
        "observations": frames[:3],
        "next_observations": frames[1:],
        "masks": np.ones((3, 2), bool),
        "next_masks": np.ones((3, 2), bool),
        "outputs": np.zeros((3, 2), np.float32),
        "actions": np.zeros(3, np.int64),
        "times": np.arange(3),
        "rewards": np.zeros(3, np.float32),
        "continuations": np.ones(3, np.int8),
        "last": np.array([False, False, True]),
    }
    steps = unpack_trajectories(
        Experience(3, 0, arrays), encoding, ActionEncoding(spaces.Discrete(2))
    )
    assert steps.observations.dtype == np.uint8
    next_observations = get_next_rows(steps.observations, steps.final_observations, steps.last)
    assert np.array_equal(next_observations, frames[1:])


def test_run_can_start_from_weights_that_lack_its_critic(tmp_path):
    overrides = USER_ENV_PREFIX + "Locked-v0", "stop.steps=600", "evaluation.episodes=2"
    run_training(tmp_path / "first", "algorithm=ppo", *overrides)
    overrides += "algorithm=actor_critic", "algorithm.weight=q_value", f"init={tmp_path / 'first'}"
    run_training(tmp_path / "second", *overrides)
    assert randori.load(tmp_path / "second").q_values(0).shape == (3,)
