"""User-defined environments, including ones with unusual or faulty behaviour."""

import random
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv


class Corridor(gymnasium.Env):
    """A walk on cells -2 to `goal` with actions -1, 0 and 1. Each step has reward -1."""

    def __init__(self, goal=3, fault=None):
        self.observation_space = spaces.Discrete(goal + 3, start=-2)
        self.action_space = spaces.Discrete(3, start=-1)
        self.goal = goal
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.fault == "raise":
            raise OSError("the corridor has flooded")
        self.cell = 99 if self.fault == "outside" else max(-2, self.cell + action)
        reward = np.nan if self.fault == "reward" else -1
        return self.cell, reward, self.cell == self.goal, False, {}


class Locked(gymnasium.Env):
    """One-step episodes in which action 0 is masked, and action `a` has reward `-a`."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": np.int8([0, 1, 1])}

    def step(self, action):
        assert action != 0
        return 0, -action, True, False, {"action_mask": np.int8([0, 0, 0])}


class Dial(gymnasium.Env):
    """An endless task whose optimal action is 14. It counts steps in a reused buffer."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Box(10, 16, (1,))

    def __init__(self):
        self.buffer = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.buffer[:] = 0
        return self.buffer, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.buffer += 1
        return self.buffer, -abs(action[0] - 14), False, False, {}


class Spaces(gymnasium.Env):
    """An environment with the unsupported observation or action space that `kind` selects."""

    def __init__(self, kind):
        observation_spaces = {
            "text": spaces.Text(5),
            "large": spaces.Tuple([spaces.Discrete(1000)] * 4),
        }
        self.observation_space = observation_spaces.get(kind, spaces.Discrete(2))
        self.action_space = (
            spaces.Box(0, 9, (2,), int) if kind == "integers" else spaces.Discrete(2)
        )


class GenerousLake(FrozenLakeEnv):
    """A FrozenLake whose rewards differ from those in its transition table."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward + 1, *rest


class Bandit(gymnasium.Env):
    """One-step episodes whose reward is the action."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.compute_reward(action), True, False, {}

    def compute_reward(self, action):
        return action


class Inventory(Bandit):
    """A bandit that decrements its `stock` argument in place, and returns it as the reward."""

    def __init__(self, stock):
        self.stock = stock

    def compute_reward(self, action):
        self.stock[0] -= 1
        return self.stock[0]


class GlobalRng(Bandit):
    """A bandit whose rewards come from the process-wide random generators."""

    def __init__(self):
        self.offset = np.random.random()  # noqa: NPY002

    def compute_reward(self, action):
        return self.offset + np.random.random() + random.random()  # noqa: NPY002


class BoxedNumber:
    """A `SupportsFloat` that supports no arithmetic."""

    def __init__(self, value):
        self.value = value

    def __float__(self):
        return float(self.value)


class BoxedReward(Bandit):
    """A bandit whose reward is a `BoxedNumber`."""

    def __init__(self, reward=1):
        self.reward = reward

    def compute_reward(self, action):
        return BoxedNumber(self.reward)


class CloseLog(Bandit):
    """A bandit that appends `open` and `close` events to the file `log_path`."""

    def __init__(self, log_path, max_open_count=None):
        self.log_path = Path(log_path)
        if max_open_count and self.log_path.read_text().count("open") >= max_open_count:
            raise OSError("max_open_count is exceeded")
        self.log_event("open")

    def log_event(self, event):
        with self.log_path.open("a") as log_file:
            log_file.write(f"{event}\n")

    def close(self):
        self.log_event("close")


class Price(gymnasium.Env):
    """One-step episodes whose rewarded action says whether the price is `base` or `base + step`."""

    action_space = spaces.Discrete(2)

    def __init__(self, base, step, dtype, nesting):
        self.prices = np.array([[base], [base + step]], dtype)
        self.nesting = nesting
        box = spaces.Box(0, np.inf, (1,), dtype)
        self.observation_space = (
            spaces.Dict(price=box) if nesting == "dict" else spaces.Tuple([box])
        )

    def get_observation(self, price_index):
        price = self.prices[price_index]
        return {"price": price} if self.nesting == "dict" else (price,)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.price_index = int(self.np_random.integers(2))
        return self.get_observation(self.price_index), {}

    def step(self, action):
        return self.get_observation(0), float(action == self.price_index), True, False, {}


class Threshold(gymnasium.Env):
    """One-step episodes whose action is at least 5 and at most -5, and is best at 6.5 and -6."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Box(np.float32([5, -np.inf]), np.float32([np.inf, -5]))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, -np.abs(action - [6.5, -6]).sum(), True, False, {}


class MaskMethod(Locked):
    """`Locked`, with the mask of Stable-Baselines3."""

    def __init__(self, mask=(0, 1, 1)):
        self.mask = mask

    def action_masks(self):
        return np.array(self.mask, bool)

    def reset(self, *, seed=None, options=None):
        return 0, {}


class MaskObservation(Locked):
    """`Locked`, with the mask of PettingZoo and RLlib."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3), state=spaces.Discrete(1))

    def reset(self, *, seed=None, options=None):
        return {"action_mask": np.int8([0, 1, 1]), "state": 0}, {}

    def step(self, action):
        return self.reset()[0], *super().step(action)[1:4], {}


class Switches(gymnasium.Env):
    """One-step episodes with reward 1 for each component of the action that equals the target's."""

    observation_space = spaces.Discrete(1)

    def __init__(self, kind):
        if kind == "binary":
            self.action_space = spaces.MultiBinary(3)
            self.target = [1, 0, 1]
            self.info = {}
        else:
            self.action_space = spaces.MultiDiscrete([2, 4], start=[0, -1])
            self.target = [0, 1]
            self.info = {"action_mask": (np.int8([1, 1]), np.int8([0, 1, 1, 1]))}

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert self.action_space.contains(action) and -1 not in action
        return 0, float(np.sum(action == self.target)), True, False, {}


class Beacon(gymnasium.Env):
    """One-step episodes whose rewarded action is the half of the image with a bright pixel.

    A `sign` of -1 swaps the two actions, so a policy needs both parts of the observation.
    """

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (6, 6, 2), np.uint8), sign=spaces.Box(-1, 1, (1,))
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(6, size=2)
        sign = self.np_random.choice([-1, 1])
        self.rewarded_action = int((column >= 3) == (sign > 0))
        self.observation = {"image": np.zeros((6, 6, 2), np.uint8), "sign": np.float32([sign])}
        self.observation["image"][row, column, 1] = 255
        return self.observation, {}

    def step(self, action):
        return self.observation, float(action == self.rewarded_action), True, False, {}


class Counter(gymnasium.Env):
    """Episodes of `length` steps. The observation and the reward are the number of steps so far."""

    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=2, mode=None):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.step_count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.step_count += 1
        return (
            np.float32([self.step_count]),
            self.step_count,
            self.step_count == self.length,
            False,
            {},
        )


def create_counter_vector(num_envs, max_episode_steps, mode):
    """A vector of `Counter`, whose instance at index i has episodes of i + 2 steps."""
    factories = [partial(Counter, index + 2) for index in range(num_envs)]
    return gymnasium.vector.SyncVectorEnv(factories, autoreset_mode=mode)


gymnasium.register("Counter-v0", Counter, vector_entry_point=create_counter_vector)

for env_class in (
    Corridor,
    Locked,
    Dial,
    Spaces,
    GenerousLake,
    Inventory,
    GlobalRng,
    BoxedReward,
    CloseLog,
    Price,
    Threshold,
    MaskMethod,
    MaskObservation,
    Switches,
    Beacon,
):
    gymnasium.register(f"{env_class.__name__}-v0", env_class)
