"""A parallel PettingZoo environment, written as a user would write it."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Auction(ParallelEnv):
    """Each agent sees its private value, and scores that value times its bid of 1 or 2.

    Agent `a` leaves after the first round, and the others after the second.
    """

    metadata: ClassVar = {"name": "auction"}
    render_mode = None

    def __init__(self, is_continuous=False):
        self.possible_agents = ["a", "b", "c"]
        self._is_continuous = is_continuous

    def observation_space(self, agent):
        return spaces.Box(0, 1000, (1,))

    def action_space(self, agent):
        return spaces.Box(1, 2) if self._is_continuous else spaces.Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.agents = self.possible_agents.copy()
        values = np.random.default_rng(seed).integers(1, 1000, size=(3, 1)).astype(np.float32)
        self._values = dict(zip(self.agents, values, strict=True))
        return self._values, {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        self.agents = ["b", "c"] if "a" in agents else []
        return (
            {agent: self._values[agent] for agent in agents},
            {agent: self._values[agent][0] * actions[agent] for agent in agents},
            {agent: agent not in self.agents for agent in agents},
            dict.fromkeys(agents, False),
            {agent: {} for agent in agents},
        )


parallel_env = Auction
