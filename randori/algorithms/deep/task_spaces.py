"""The encodings of observations and actions, for a Gymnasium environment and for a game alike."""

import numpy as np
from gymnasium import spaces

from randori.envs.environment import Environment
from randori.envs.observation_parts import MIN_IMAGE_SIDE, ImageLayout
from randori.envs.spaces import ActionEncoding, Vectors
from randori.games.game import Game

type DeepRlTask = Environment | Game


def create_observation_encoding(task: DeepRlTask) -> Vectors:
    """A game's observation is one Box, which is an image if its planes are large enough."""
    if isinstance(task, Environment):
        return Vectors(task.observation_space)
    encoding = Vectors(spaces.Box(-np.inf, np.inf, task.observation_shape, np.float32))
    plane_count, rows, columns = task.observation_shape
    is_image = min(rows, columns) >= MIN_IMAGE_SIDE
    layout = ImageLayout(plane_count, rows, columns, trailing_channels=1)
    encoding.parts[0].image_layout = layout if is_image else None
    return encoding


def create_action_encoding(task: DeepRlTask) -> ActionEncoding:
    if isinstance(task, Environment):
        return task.actions
    return ActionEncoding(spaces.Discrete(task.num_actions))
