"""`export --games`, and training on JSON Lines records."""

import json
import shutil
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
from sgfmill import sgf, sgf_grammar, sgf_moves

import randori
from randori.algorithms.distillation.algorithm import GameSampler
from randori.algorithms.distillation.corpus import Corpus
from randori.algorithms.zero.experience import unpack_targets
from randori.games.tictactoe import TicTacToe
from randori.runs.column_spool import map_safetensors
from randori.runs.directory import RunDirectory
from randori.runs.game_export import export_games
from randori.runs.record_import import import_records
from randori.runs.replay_archive import ReplayArchive
from tests.cli_runner import run_cli_in_process
from tests.helpers import (
    FIXTURE_RUNS_DIRECTORY,
    compose_config,
    count_suboptimal_actions,
    resume_training,
    run_training,
)

FAST_EVALUATION = "evaluation.episodes=2", "evaluation.opponent_simulations=2"


def write_lines(path, *records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def import_targets(path, value_lambda=0.5):
    output_path = path.with_suffix(".safetensors")
    import_records([str(path)], TicTacToe(), output_path)
    corpus = Corpus(map_safetensors(output_path))
    experience = corpus.select_games(np.arange(corpus.game_count))
    return unpack_targets(experience, TicTacToe(), value_lambda)


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def exported_games(tictactoe_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "games.jsonl"
    export_games(tictactoe_run, path)
    return path


def test_json_lines_import_to_the_same_targets_as_the_tensors(tictactoe_run, exported_games):
    path = exported_games.with_suffix(".npz")
    counts = export_games(tictactoe_run, path)
    tensors = np.load(path)
    value_lambda = compose_config("env=tictactoe").algorithm.learn.value_lambda
    targets = import_targets(exported_games, value_lambda)
    assert len(targets.states) == counts.positions
    assert np.array_equal(TicTacToe().observe(targets.states), tensors["planes"])
    assert np.allclose(targets.policies, tensors["policies"], atol=2e-3)
    assert np.allclose(targets.values, tensors["value_targets"], atol=2e-3)
    assert not tensors["policies"][~tensors["legal_masks"]].any()

    records = [json.loads(line) for line in exported_games.read_text().splitlines()]
    assert len(records) == counts.games
    assert records[-1]["weights"]["updates"] > records[0]["weights"]["updates"]
    keys = "game_indices", "plies", "actions", "returns"
    for index, ply, action, outcome in zip(*(tensors[key][::97] for key in keys), strict=True):
        record = records[index]
        assert record["moves"][ply] == str(action + 1)
        assert record["returns"][record["movers"][ply]] == outcome


@pytest.mark.parametrize("retains_all", [False, True])
def test_export_says_how_many_games_it_has(retains_all, tmp_path, capsys):
    overrides = [f"algorithm.learn.window.{key}_steps=600" for key in ("min", "max")]
    overrides += "checkpoints.every_seconds=0.01", f"checkpoints.retain_all_games={retains_all}"
    run = tmp_path / "run"
    run_training(run, "env=tictactoe", "stop.steps=3000", *overrides, *FAST_EVALUATION)
    status = resume_training(run, "stop.steps=6000")
    capsys.readouterr()
    assert run_cli_in_process("export", run, "--games", tmp_path / "games.jsonl", "--json") == 0
    counts = json.loads(capsys.readouterr().out)
    assert counts["games"] == len((tmp_path / "games.jsonl").read_bytes().splitlines())
    assert counts["total_games"] == status.counters.episodes
    assert (counts["games"] == counts["total_games"]) == retains_all


def test_sgf_collection_replays_in_sgfmill_to_its_results(tmp_path):
    overrides = "algorithm.search.simulations=2", "network.blocks=1", "evaluation.simulations=0"
    run_training(tmp_path / "run", "env=go5", "stop.steps=500", *overrides, *FAST_EVALUATION)
    for _ in range(2):  # The second export replaces the first.
        counts = export_games(tmp_path / "run", tmp_path / "games.sgf")
    trees = sgf_grammar.parse_sgf_collection((tmp_path / "games.sgf").read_bytes())
    games = [sgf.Sgf_game.from_coarse_game_tree(tree) for tree in trees]
    assert len(games) == counts.games and len({game.get_komi() for game in games}) > 1
    for game in games:
        board, moves = sgf_moves.get_setup_and_moves(game)
        for colour, point in (move for move in moves if move[1]):
            board.play(*point, colour)
        margin = board.area_score() - game.get_komi()
        expected_result = f"{'BW'[margin < 0]}+{abs(margin):g}" if margin else "0"
        assert game.get_root().get("RE") == expected_result


@pytest.mark.parametrize(
    ("run_name", "file_name", "expected_text"),
    [
        ("format-1-connect4", "games.sgf", "written as .jsonl or .npz"),
        ("format-1-dqn", "games.jsonl", "has no self-play games"),
    ],
)
def test_invalid_export_is_rejected(run_name, file_name, expected_text, tmp_path):
    with pytest.raises(randori.RandoriError, match=expected_text):
        export_games(FIXTURE_RUNS_DIRECTORY / run_name, tmp_path / file_name)


def test_memory_is_flat_at_ten_times_the_games(tictactoe_run, tmp_path):
    run = shutil.copytree(tictactoe_run, tmp_path / "run", ignore=shutil.ignore_patterns("replay"))
    _, data = next(RunDirectory(tictactoe_run).replay_archive.read_messages(1))
    peaks = []
    for message_count in (3, 30):
        messages = [(number, data) for number in range(1, message_count + 1)]
        ReplayArchive(run / "replay").append_segment(messages, message_count)
        path = tmp_path / f"{message_count}.jsonl"
        export_peak = measure_peak_bytes(export_games, run, path)
        import_arguments = [str(path)], TicTacToe(), path.with_suffix(".safetensors")
        peaks.append((export_peak, measure_peak_bytes(import_records, *import_arguments)))
    assert (np.array(peaks[1]) < 1.5 * np.array(peaks[0])).all()


def test_expert_moves_and_results_become_targets(tmp_path):
    path = write_lines(
        tmp_path / "games.jsonl",
        {"moves": "14253", "random_plies": [0]},  # The first player wins by the rules.
        {"moves": ["5", "1"], "returns": [1, 0]},  # The player who has just moved resigns.
    )
    targets = import_targets(path)
    assert targets.policies.argmax(axis=1).tolist() == [3, 1, 4, 2, 4, 0]
    assert (targets.policies.max(axis=1) == 1).all()
    assert targets.values.tolist() == [-1, 1, -1, 1, 1, -1]
    stored_arrays = safetensors.numpy.load_file(path.with_suffix(".safetensors"))
    assert stored_arrays["lengths"].tolist() == [5, 2]


def test_recorded_policies_and_values_become_targets(tmp_path):
    record = {"moves": "51", "returns": [0, 0], "values": [0.5, -1]}
    record["policies"] = [{"5": 0.3, "9": 0.1}, None]
    targets = import_targets(write_lines(tmp_path / "games.jsonl", record))
    assert targets.policies.tolist() == [[0, 0, 0, 0, 0.75, 0, 0, 0, 0.25]]
    assert targets.values.tolist() == [0.5 * 0.5 + 0.5 * (0.5 * 1 + 0.5 * 0)]


@pytest.mark.parametrize(
    ("record", "expected_text"),
    [
        ({"moves": "51"}, "unfinished and has no returns"),
        ({"moves": "14253", "returns": [0, 1]}, "contradicts the rules"),
        ({"moves": "5", "returns": [1]}, "one entry for each player"),
        ({"moves": "51", "returns": [0, 0], "policies": [None, {"5": 1}]}, "an illegal move"),
        ({"moves": "5", "returns": [0, 0], "values": [7]}, "from -1 to 1"),
        ({"moves": "5", "returns": [0, 0], "random_plies": [1]}, "out of range"),
        ({"moves": "", "returns": [0, 0]}, "no move to learn from"),
    ],
)
def test_unusable_line_is_skipped_with_its_reason(record, expected_text, tmp_path, capsys):
    path = write_lines(tmp_path / "games.jsonl", {"moves": "14253", "game": "tictactoe"}, record)
    assert run_cli_in_process("records", path) == 0
    first_line, *_, last_line = capsys.readouterr().out.splitlines()
    assert first_line == "1 usable games, with 5 moves"
    assert last_line.startswith(f"Skipped 1 (line 2 of {path}: ") and expected_text in last_line


@pytest.mark.parametrize(("exponent", "expected_counts"), [(0, [100] * 4), (1, [25, 75, 125, 175])])
def test_sampler_weights_games_by_index(exponent, expected_counts, tmp_path, rng):
    records = [{"moves": str(cell), "returns": [0, 0]} for cell in range(1, 5)]
    path = write_lines(tmp_path / "games.jsonl", *records)
    import_records([str(path)], TicTacToe(), tmp_path / "records")
    sampler = GameSampler(Corpus(map_safetensors(tmp_path / "records")), 40, exponent, rng)
    actions = np.concatenate([sampler.step().arrays["actions"] for _ in range(10)])
    assert np.bincount(actions).tolist() == pytest.approx(expected_counts, abs=3)


def test_distilled_network_learns_and_the_run_resumes_without_the_file(exported_games, tmp_path):
    path = shutil.copy(exported_games, tmp_path)
    run = tmp_path / "run"
    overrides = f"records={path}", "stop.steps=100000", "stages.distill.algorithm.max_epochs=1"
    status = run_training(run, *overrides, "stage=distill", *FAST_EVALUATION)
    target_count = Corpus(map_safetensors(run / "records.safetensors")).target_count
    assert target_count <= status.counters.steps < target_count + 2000
    initial_checkpoint = RunDirectory(run / "stages/distill").list_checkpoint_paths()[0]
    initial_error_count = count_suboptimal_actions(initial_checkpoint, 0)
    assert count_suboptimal_actions(f"{run}:distill", 0) < initial_error_count / 2

    (tmp_path / "games.jsonl").unlink()
    status = resume_training(run, f"stop.steps={target_count + 3000}", "stop.minutes=10")
    assert status.config.stage is None and status.counters.episodes > 0


@pytest.mark.parametrize(
    ("overrides", "expected_text"),
    [
        (["env=connect4"], "no usable game: skipped .* the game is 'tictactoe', not 'connect4'"),
        (["env=go5", "algorithm=alphago"], "AlphaGo learns from SGF"),
        (["env=CartPole-v1"], "cannot learn CartPole-v1"),
    ],
)
def test_records_of_another_game_are_rejected(overrides, expected_text, exported_games, tmp_path):
    with pytest.raises(randori.RandoriError, match=expected_text):
        run_training(tmp_path / "run", f"records={exported_games}", *overrides)


def test_records_cannot_name_code_as_their_game(tmp_path):
    path = write_lines(tmp_path / "games.jsonl", {"moves": [], "game": "mine.py"})
    with pytest.raises(randori.RandoriError, match="does not name a built-in game"):
        compose_config(f"records={path}")
