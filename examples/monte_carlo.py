"""Every-visit Monte Carlo control with a constant step size (Sutton and Barto, 2018, chapter 5)."""

from dataclasses import dataclass

import numpy as np

from randori.algorithms.base import Actor, EnvironmentAlgorithm, Experience, Policy, Trainer
from randori.core.settings import Fraction
from randori.envs.spaces import Indices


@dataclass(frozen=True)
class MonteCarlo(EnvironmentAlgorithm):
    step_size: Fraction  # Each field is a setting: this one is `algorithm.step_size`.
    exploration: Fraction  # The probability of a random action.

    def check_environment(self, environment, network):
        Indices(environment.observation_space)  # Raises ValueError unless the space is discrete.
        environment.actions.require_discrete()

    def actor(self, setup):
        return EpisodeActor(setup, self.exploration)

    def trainer(self, setup):
        return ReturnTrainer(setup.task, self.step_size)

    def policy(self, setup, weights):
        return GreedyPolicy(setup.task, weights["q"])


class EpisodeActor(Actor):
    def __init__(self, setup, exploration):
        self.task = setup.task
        self.rng = setup.rng
        self.exploration = exploration
        self.encoding = Indices(self.task.observation_space)
        self.env = self.task.make()

    def load(self, weights):
        self.q = weights["q"]

    def step(self):  # Plays one ε-greedy episode.
        observation, _ = self.env.reset(seed=int(self.rng.integers(2**31)))
        transitions = []
        terminated = truncated = False
        while not (terminated or truncated):
            state = self.encoding.encode(observation)
            is_random = self.rng.random() < self.exploration
            is_candidate = is_random | (self.q[state] == self.q[state].max())
            action = self.rng.choice(np.flatnonzero(is_candidate))
            env_action = self.task.actions.decode(action[None])[0]
            observation, reward, terminated, truncated, _ = self.env.step(env_action)
            transitions.append((state, action, float(reward)))
        states, actions, rewards = map(np.array, zip(*transitions, strict=True))
        arrays = {"states": states, "actions": actions, "rewards": rewards}
        return Experience(len(states), 1, arrays, {"exploring_return": float(rewards.sum())})

    def close(self):
        self.env.close()


class ReturnTrainer(Trainer):
    def __init__(self, task, step_size):
        self.q = np.zeros((Indices(task.observation_space).size, task.actions.size))
        self.step_size = step_size
        self.pending = []  # Tuples of a state, an action and the return that followed.

    def add(self, experience):
        states = experience.take("states", np.int64, experience.steps, below=self.q.shape[0])
        actions = experience.take("actions", np.int64, experience.steps, below=self.q.shape[1])
        rewards = experience.take("rewards", np.float64, experience.steps)
        self.pending += zip(states, actions, rewards[::-1].cumsum()[::-1], strict=True)

    def has_work(self):
        return bool(self.pending)

    def update(self, progress):
        for state, action, observed_return in self.pending:
            self.q[state, action] += self.step_size * (observed_return - self.q[state, action])
        self.pending.clear()
        self.updates += 1
        return {"mean_q": float(self.q.mean())}

    def weights(self):
        return {"q": self.q.copy()}

    def start_from(self, weights):
        self.q = weights["q"].copy()


class GreedyPolicy(Policy):
    def __init__(self, task, q):
        self.encoding = Indices(task.observation_space)
        self.q = q

    def actions(self, observations, masks):
        return np.where(masks, self.q[observations], -np.inf).argmax(axis=1)
