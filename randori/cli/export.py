"""`randori export`: writes a run's network, table or self-play games to a file."""

import json
from argparse import Namespace

from randori.core.errors import RandoriError
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.runs.game_export import export_games
from randori.runs.game_files import NPZ_FORMAT
from randori.runs.output_files import OutputFile


def _write_games(options: Namespace) -> None:
    path = options.games.expanduser()
    counts = export_games(options.run, path)
    if options.json:
        print(json.dumps({"file": str(path)} | counts._asdict()))
        return
    print(
        f"Wrote {path}: {counts.games:,} of the run's {counts.total_games:,} games, "
        f"with {counts.positions:,} training positions."
    )
    if counts.games < counts.total_games:
        print("The run no longer has the others; checkpoints.retain_all_games=true retains all.")


def _write_weights(options: Namespace) -> None:
    from randori import export  # It imports PyTorch, which is slow and which games do not need.

    path = (options.onnx or options.npz).expanduser()
    output_file = OutputFile(path, NPZ_FORMAT if options.npz else export.ONNX_FORMAT)
    checkpoint = load_player_checkpoint(options.run)
    if options.npz:
        data, layout = export.export_npz(checkpoint.weights)
    elif export.has_network(checkpoint.weights):
        config = Config.from_dict(checkpoint.config)
        data, layout = export.export_onnx(config, checkpoint.weights, checkpoint.config["env"])
    else:
        raise RandoriError(f"{options.run} has a table and no network; export it with --npz FILE")
    output_file.write(data)
    if options.json:
        print(json.dumps({"file": str(path)} | layout))
        return
    print(f"Wrote {path}")
    shapes = layout["arrays"] if options.npz else {"input": layout["input"], **layout["outputs"]}
    for name, shape in shapes.items():
        print(f"  {name}: [{', '.join(map(str, shape))}]")
    if options.onnx:
        print(f"It is within {layout['difference']:.1g} of PyTorch.")


def export_player(options: Namespace) -> int:
    if options.games:
        _write_games(options)
    else:
        _write_weights(options)
    return 0
