"""Writes into an ONNX model what is needed to use it without Randori. docs/python.md lists it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from randori.core.arrays import Array
from randori.core.task import Task
from randori.envs.environment import Environment
from randori.games.game import Game
from randori.games.plane_descriptions import describe_planes
from randori.games.position import Position
from randori.games.rule_settings import get_constructor_arguments
from randori.games.rules import MOVER, NO_ACTION

SAMPLE_PLIES = 5  # The length of the random opening that is a board game's sample.

_GAME_TENSORS = {
    "input": "The position from the side of the player to move: [batch, planes, rows, columns].",
    "logits": (
        "One logit for each action, in the order of move_names. Illegal moves are not masked: "
        "the policy is the softmax over the legal moves."
    ),
    "values": "The expected result for the player to move, from -1 (a loss) to 1 (a win).",
}
_SCORE_VALUES = (
    "The expected score still to come of each player: [batch, players]. Column 0 is for the player "
    "to move, and column k for the player (mover + k) % player_count."
)
_SAMPLING_TENSORS = {
    "input": "What the player to move may know: [batch, planes, rows, columns].",
    "logits": _GAME_TENSORS["logits"] + " Sample from it, since the greedy move is exploitable.",
    "values": "The critic's estimate of the score still to come of the player to move.",
}
_ENVIRONMENT_TENSORS = {
    "input": "A raw observation, as gymnasium.spaces.flatten gives it. The graph normalises it.",
    "logits": "One logit for each discrete action. The greedy action has the highest.",
    "q_values": "The value of each discrete action. The greedy action has the highest.",
    "gaussian": (
        "The mean of each action component, and then the log standard deviation of each. "
        "-1 and 1 correspond to the bounds of the action space."
    ),
}


def _list_move_names(game: Game) -> list[str] | None:
    """Return None if a move's name depends on the position."""
    if type(game).name_at is not Game.name_at:
        return None
    return [game.move_name(action) for action in range(game.num_actions)]


def _describe_game(game: Game) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the properties of `game`, and a sample position with its input."""
    states = game.start(1)
    plies = np.array([min(SAMPLE_PLIES, game.max_moves)])
    padded_actions = game.play_openings(states, plies, np.random.default_rng(0))[0]
    actions = padded_actions[padded_actions != NO_ACTION].tolist()
    sample = {
        "moves": Position(game).format_moves(actions),
        "actions": actions,
        "current_player": int(states[0, MOVER]),
        "legal_actions": Position(game, states[0]).legal_actions,
        "input": game.observe(states),
    }
    planes = describe_planes(game)
    properties = {
        "player_count": game.player_count,
        "move_names": _list_move_names(game),
        "planes": planes.names,
        "plane_layout": planes.layout,
    }
    return properties, sample


def _describe_game_tensors(game: Game, samples_moves: bool) -> dict[str, str]:
    if samples_moves:
        return _SAMPLING_TENSORS
    return _GAME_TENSORS | {"values": _SCORE_VALUES} if game.has_scores else _GAME_TENSORS


def _convert_to_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def describe_model(
    model: onnx.ModelProto,
    task: Task,
    env_section: Mapping[str, Any],
    sample_input: Array,
    session: Any,
    samples_moves: bool,
) -> None:
    """Set the metadata of `model`, which `session` runs. `sample_input` is a batch of one."""
    properties: dict[str, Any] = {}
    sample = {"input": sample_input}
    meanings = _ENVIRONMENT_TENSORS
    if isinstance(task, Game):
        properties, sample = _describe_game(task)
        meanings = _describe_game_tensors(task, samples_moves)
    elif isinstance(task, Environment):
        spaces = {"observation": task.observation_space, "action": task.action_space}
        properties = {f"{name}_space": str(space) for name, space in spaces.items()}
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.doc_string = meanings.get(tensor.name, "")
    output_names = [tensor.name for tensor in model.graph.output]
    outputs = session.run(output_names, {"input": sample["input"]})
    properties |= {
        "env_settings": get_constructor_arguments(task, env_section),
        "input": meanings["input"],
        "outputs": {name: meanings.get(name) for name in output_names},
        "sample": sample | {"outputs": dict(zip(output_names, outputs, strict=True))},
    }
    encoded_properties = {
        key: json.dumps(value, default=_convert_to_json) for key, value in properties.items()
    }
    model.doc_string = f"A player of {task.name}. Each property but env and producer is JSON."
    onnx.helper.set_model_props(
        model, {"producer": "randori", "env": task.name} | encoded_properties
    )
