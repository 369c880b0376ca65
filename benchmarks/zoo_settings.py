"""The environments of `benchmarks.environments`, with the settings of Stable-Baselines3's PPO.

The settings are those of hyperparams/ppo.yml in RL Baselines3 Zoo at commit 00128b5, which tuned
earlier versions of these environments. The zoo has none for MinAtar, so it gets PPO's defaults.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Workload:
    """An environment, and how the peer trains on it."""

    env_id: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    env_count: int = 1
    is_normalised: bool = False  # Whether `VecNormalize` scales observations and rewards.
    has_wide_policy: bool = False  # Two layers of 256 ReLU units, with log_std_init=-2.
    ppo_kwargs: dict[str, Any] = field(default_factory=dict)

    def list_overrides(self) -> list[str]:
        kwargs = [
            f"env.kwargs.{key}={str(value).lower()}" for key, value in self.env_kwargs.items()
        ]
        return ["algorithm=ppo", f"env={self.env_id}", *kwargs]


def _create_minatar(game: str) -> Workload:
    return Workload("minatar.gym:BaseEnv", {"game": game, "use_minimal_action_set": True})


def _create_mujoco(env_id: str, *values: float, has_wide_policy: bool = False) -> Workload:
    """`values` are in the order of `_MUJOCO_KEYS`."""
    kwargs = dict(zip(_MUJOCO_KEYS, values, strict=True))
    return Workload(env_id, is_normalised=True, has_wide_policy=has_wide_policy, ppo_kwargs=kwargs)


_MUJOCO_KEYS = (
    *("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda"),
    *("learning_rate", "ent_coef", "clip_range", "max_grad_norm", "vf_coef"),
)
_LANDER_KWARGS = {
    "n_steps": 1024,
    "gae_lambda": 0.98,
    "gamma": 0.999,
    "n_epochs": 4,
    "ent_coef": 0.01,
}
_CLASSIC_KWARGS = {"gamma": 0.99, "n_epochs": 4}

# fmt: off
# The environments on which Randori's defaults were chosen, by name, with the return to reach.
TUNING_SUITE = {
    "LunarLander": (Workload("LunarLander-v3", env_count=16, ppo_kwargs=_LANDER_KWARGS), 200),
    "Hopper": (
        _create_mujoco(
            "Hopper-v5", 512, 32, 5, 0.999, 0.99, 9.80828e-5, 0.00229519, 0.2, 0.7, 0.835671,
            has_wide_policy=True,
        ),
        2000,
    ),
    "Breakout": (_create_minatar("breakout"), 15),
}
# Environments that played no part in choosing the defaults.
HELD_OUT_SUITE = {
    "Acrobot": Workload(
        "Acrobot-v1", env_count=16, is_normalised=True,
        ppo_kwargs=_CLASSIC_KWARGS | {"n_steps": 256, "gae_lambda": 0.94},
    ),
    "MountainCar": Workload(
        "MountainCar-v0", env_count=16, is_normalised=True,
        ppo_kwargs=_CLASSIC_KWARGS | {"n_steps": 16, "gae_lambda": 0.98},
    ),
    "BipedalWalker": Workload(
        "BipedalWalker-v3", env_count=32, is_normalised=True,
        ppo_kwargs={"gamma": 0.999, "clip_range": 0.18},
    ),
    "InvertedPendulum": _create_mujoco(
        "InvertedPendulum-v5", 32, 64, 5, 0.999, 0.9, 2.22425e-4, 1.37976e-7, 0.4, 0.3, 0.19816
    ),
    "InvertedDoublePendulum": _create_mujoco(
        "InvertedDoublePendulum-v5", 128, 512, 10, 0.98, 0.8, 1.55454e-4, 1.05057e-6, 0.4, 0.5,
        0.695929,
    ),
    "Reacher": _create_mujoco(
        "Reacher-v5", 512, 32, 5, 0.9, 1.0, 1.04019e-4, 7.52585e-8, 0.3, 0.9, 0.950368
    ),
    "Walker2d": _create_mujoco(
        "Walker2d-v5", 512, 32, 20, 0.99, 0.95, 5.05041e-5, 5.85045e-4, 0.1, 1, 0.871923
    ),
    "HalfCheetah": _create_mujoco(
        "HalfCheetah-v5", 512, 64, 20, 0.98, 0.92, 2.0633e-5, 4.01762e-4, 0.1, 0.8, 0.58096,
        has_wide_policy=True,
    ),
    "Asterix": _create_minatar("asterix"),
    "SpaceInvaders": _create_minatar("space_invaders"),
}
# fmt: on
