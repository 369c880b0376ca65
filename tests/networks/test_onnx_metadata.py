"""An exported ONNX model describes itself."""

import json
import subprocess
import sys

import pytest

import randori
from randori.arena.game_selection import build_game
from randori.games.plane_descriptions import describe_planes
from tests.cli_runner import run_cli_in_process

# It builds the planes of a position from their descriptions, and imports nothing from Randori.
CONSUMER_SCRIPT = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
keys = "sample", "move_names", "planes"
sample, move_names, planes = (json.loads(metadata[key]) for key in keys)


def encode_position(moves):
    cells = {
        "the current player's marks": moves[len(moves) % 2 :: 2],
        "the opponent's marks": moves[1 - len(moves) % 2 :: 2],
        "empty cells": set(move_names) - set(moves),
    }
    rows = [[name in cells[plane] for name in move_names] for plane in planes]
    return np.float32(rows).reshape(1, *session.get_inputs()[0].shape[1:])


assert np.array_equal(encode_position(sample["moves"]), sample["input"])
for name in json.loads(metadata["outputs"]):
    (output,) = session.run([name], {"input": np.float32(sample["input"])})
    assert np.allclose(output, sample["outputs"][name], atol=1e-5)
logits = dict(zip(move_names, session.run(["logits"], {"input": encode_position("1425")})[0][0]))
assert "randori" not in sys.modules
print(json.dumps(dict(metadata, move=max("36789", key=logits.get))))
"""


def test_model_is_usable_with_onnx_runtime_alone(tictactoe_run, tmp_path):
    path = tmp_path / "player.onnx"
    assert run_cli_in_process("export", tictactoe_run, "--onnx", path) == 0
    output = subprocess.check_output([sys.executable, "-c", CONSUMER_SCRIPT, path], cwd=tmp_path)
    result = json.loads(output)
    assert result["move"] == randori.load(tictactoe_run, simulations=0).act("1425")
    assert (result["env"], result["env_settings"]) == ("tictactoe", "{}")
    assert "player to move" in json.loads(result["outputs"])["values"]


@pytest.mark.parametrize(
    "section",
    [
        *({"_target_": name} for name in ("tictactoe", "othello")),
        {"_target_": "gomoku", "size": 7, "line": 4},
        *({"_target_": "connect4", "planes": name} for name in ("stones", "threats", "lines")),
        *(
            {"_target_": "go", "size": 5, "planes": name}
            for name in ("basic", "tactical", "history", "alphago")
        ),
    ],
    ids=str,
)
def test_every_built_in_plane_is_described(section, rng):
    game = build_game(section)
    names, layout = describe_planes(game)
    assert layout and len(set(names)) == game.observation_shape[0]
    planes = game.observe(game.sample_positions(20, rng))
    constant_names = [name for index, name in enumerate(names) if planes[:, index].min() == 1]
    assert constant_names == [name for name in names if name == "ones"]
