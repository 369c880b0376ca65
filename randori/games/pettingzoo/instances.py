"""Keeps environment instances at the histories in play, since an instance cannot be copied."""

from typing import Any

from randori.games.pettingzoo.loading import EnvFactory
from randori.games.pettingzoo.spaces import AgentSpaces

MAX_INSTANCE_COUNT = 2048  # Any further game in play takes the oldest instance, and replays.

type History = tuple[int, ...]  # The seed, and then the actions.


class Instance:
    """One environment, with its history and what the agent to move has observed."""

    history: History
    scores: tuple[float, ...]
    player: int | None  # None once the episode has ended.
    observation: Any
    legal_actions: list[int]

    def __init__(self, env: Any, agent_spaces: AgentSpaces) -> None:
        self._env = env
        self._spaces = agent_spaces

    def replay_history(self, history: History) -> None:
        seed, *actions = history
        self._env.reset(seed=seed)
        self.history = (seed,)
        self.scores = (0.0,) * len(self._spaces.agents)
        self._read_turn()
        for action in actions:
            self.play_action(action)

    def play_action(self, action: int) -> None:
        if self.player is None or action not in self.legal_actions:
            raise ValueError(
                "a replayed episode differs from the original; "
                "all randomness must follow from the seed that reset() receives"
            )
        self._env.step(self._spaces.decode_action(action, self.player))
        self.history += (action,)
        rewards = self._env.rewards
        self.scores = tuple(
            score + float(rewards.get(agent, 0))
            for agent, score in zip(self._spaces.agents, self.scores, strict=True)
        )
        self._read_turn()

    def _read_turn(self) -> None:
        """Skip the agents whose episodes have ended, and observe for the next one."""
        env = self._env
        while env.agents:
            agent = env.agent_selection
            if not (env.terminations[agent] or env.truncations[agent]):
                player = self._spaces.agents.index(agent)
                self.player = player
                self.observation = env.observe(agent)
                self.legal_actions = self._spaces.list_legal_actions(
                    self.observation, env.infos[agent], player
                )
                return
            env.step(None)
        self.player = None


class InstancePool:
    """Instances by history. A history that has none gets one by replay."""

    def __init__(self, factory: EnvFactory, agent_spaces: AgentSpaces, move_cap: int) -> None:
        self._factory = factory
        self._move_cap = move_cap
        self._spaces = agent_spaces
        self._instances_by_history: dict[History, list[Instance]] = {}  # The oldest first.
        self._finished_instances: list[Instance] = []
        self._stored_count = 0  # In `_instances_by_history`.

    def _remove_instance(self, history: History) -> Instance:
        instances = self._instances_by_history[history]
        if len(instances) == 1:
            del self._instances_by_history[history]
        self._stored_count -= 1
        return instances.pop()

    def take_instance(self, history: History) -> Instance:
        """Remove and return an instance at `history`. The caller passes it to `store_instance`."""
        if history in self._instances_by_history:
            return self._remove_instance(history)
        if self._finished_instances:
            instance = self._finished_instances.pop()
        elif self._stored_count >= MAX_INSTANCE_COUNT:
            instance = self._remove_instance(next(iter(self._instances_by_history)))
        else:
            instance = Instance(self._factory.create_env(), self._spaces)
        instance.replay_history(history)
        return instance

    def store_instance(self, instance: Instance) -> None:
        if instance.player is None or len(instance.history) > self._move_cap:
            self._finished_instances.append(instance)
        else:
            self._instances_by_history.setdefault(instance.history, []).append(instance)
            self._stored_count += 1

    def get_instance(self, history: History) -> Instance:
        """Return an instance at `history`, which is valid until the next call of any method."""
        if history in self._instances_by_history:
            return self._instances_by_history[history][0]
        instance = self.take_instance(history)
        self.store_instance(instance)
        return instance
