"""The base class of board games and single-agent environments."""

from abc import ABC, abstractmethod


class Task(ABC):
    """What a run learns, as named by `env=`. The defaults are those of a board game."""

    name: str
    # If true, a player is rated by matches; otherwise by its return over episodes.
    has_opponents = True
    # The plural nouns by which the display refers to a run's steps and episodes.
    step_unit = "positions"
    episode_unit = "games"
    # The evaluator's main metric, and its format string, which may use `{opponent}`.
    score_name = "score"
    score_format = "{:.0%} against {opponent}"


@Task.register
class TaskDefinition(ABC):
    """A class that `env=` can name in place of a `Task`. It inherits none of its attributes."""

    @classmethod
    @abstractmethod
    def get_task_class(cls) -> type[Task]:
        """Return the class to instantiate, which has the same constructor parameters."""
