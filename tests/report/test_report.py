"""Sweeps, and the results that the report gives for their runs."""

import json
import re
import shutil
import tarfile

import pytest

from randori.arena import assessment
from randori.conf.sweep import expand_sweep
from randori.report.groups import group_runs
from randori.report.runs import find_runs
from randori.runs.directory import RunDirectory
from tests.cli_runner import run_cli_in_process
from tests.helpers import FIXTURE_RUNS_DIRECTORY, run_training
from tests.report.conftest import capture_cli_output, write_report


def copy_tabular_run(path, **algorithm_settings):
    shutil.copytree(FIXTURE_RUNS_DIRECTORY / "format-1-q_learning", path)
    config_dict = RunDirectory(path).read_config()
    config_dict["algorithm"] |= algorithm_settings
    RunDirectory(path).write_config(config_dict)


def test_summary_and_self_contained_report_show_findings(tmp_path):
    run_directory = tmp_path / "<script>$x$"
    overrides = "env=tictactoe", "stop.steps=20000", "evaluation.episodes=2", "runtime=inline"
    output = capture_cli_output(
        "train", *overrides, "flow.broadcast_steps=1e9", f"run_dir={run_directory}"
    )
    assert "Stale data: workers play weights" in output
    page = write_report(run_directory, "--games", 4).path.read_text()
    for text in ("Stale data", "Sample games", "Elo and 95% intervals", "steps per second"):
        assert text in page
    assert "<script" not in page
    assert not re.search(r'(src|href)="[^#d]', page)


def test_sweep_expands_to_cartesian_product():
    overrides = ["seed=range(2)", "env=go5,openspiel:hex(a=1,b=2)", "run_dir=a,b", "x=[1,2]"]
    runs = expand_sweep(overrides).values()
    combinations = [(values["seed"], values["env"][:3]) for values in runs]
    assert combinations == [(0, "go5"), (0, "ope"), (1, "go5"), (1, "ope")]
    assert all((values["run_dir"], values["x"]) == ("a,b", [1, 2]) for values in runs)


def test_sweep_of_algorithms_prints_one_json_line_for_each_run(tmp_path):
    overrides = "runtime=inline", "stop.steps=50000", f"run_dir={tmp_path}"
    assert "sarza" in run_cli_in_process("train", "-m", "algorithm=sarsa,sarza", *overrides)
    output = capture_cli_output("train", "-m", "algorithm=q_learning,sarsa", *overrides, "--json")
    assert len({json.loads(line)["run_dir"] for line in output.splitlines()}) == 2
    assert list(group_runs(find_runs([tmp_path]).runs)) == ["q_learning", "sarsa"]


def test_sweep_ends_with_ranking(lake_sweep):
    _, output = lake_sweep
    *_, best_line, worst_line, conclusion = output.splitlines()
    assert re.fullmatch(r"  1\. algorithm.gamma=0.99: 0\.7\d* \(.* to .*; 3 seeds\)", best_line)
    assert worst_line.startswith("  2. algorithm.gamma=0")
    assert conclusion == "algorithm.gamma=0.99 is significantly better than every other group."


def test_result_is_exact_return_of_named_checkpoint(lake_sweep, lake_report):
    for result in lake_report.summary["results"]:
        evaluation = json.loads(capture_cli_output("eval", lake_sweep[0] / result["run"], "--json"))
        assert result["scores"]["Greedy return"]["value"] == evaluation["exact_return"]
        assert result["checkpoint_steps"] == evaluation["checkpoint_steps"] == result["steps"]
    verdicts = [result["verdict"] for result in lake_report.summary["results"]]
    assert verdicts == ["did not learn"] * 3 + ["learned"] * 3


def test_labels_have_every_setting_that_differs(tmp_path):
    copy_tabular_run(tmp_path / "a", gamma=0.5, envs=1)
    copy_tabular_run(tmp_path / "b", gamma=0.9, envs=2)
    assert list(group_runs(find_runs([tmp_path]).runs)) == [
        "algorithm.gamma=0.5, algorithm.envs=1",
        "algorithm.gamma=0.9, algorithm.envs=2",
    ]


def test_runs_are_found_at_any_depth_in_numeric_order_with_unique_names(tmp_path, caplog):
    for name in ("1", "sweep/1", "sweep/10", "sweep/2", "sweep/empty"):
        copy_tabular_run(tmp_path / name)
    shutil.rmtree(tmp_path / "sweep/empty/checkpoints")
    (tmp_path / "sweep/loop").symlink_to(tmp_path)
    assert [run.name for run in find_runs([tmp_path]).runs] == ["1", "sweep/1", "2", "10"]
    assert "sweep/empty has no checkpoint yet" in caplog.text


def test_damaged_files_do_not_abort_report_of_directory(tmp_path):
    for name in ("checkpoints", "metrics", "weights"):
        copy_tabular_run(tmp_path / name)
    for path in (tmp_path / "checkpoints/checkpoints").iterdir():
        path.write_bytes(b"damaged")
    with (tmp_path / "metrics/metrics.jsonl").open("a") as file:
        file.write('[1]\n{"loss": 1}\n{"steps": "x"}\n{"steps": 5120, "td_error": null}\n')
    directory = RunDirectory(tmp_path / "weights")
    checkpoint = directory.load_latest_checkpoint()
    del checkpoint.weights["table"]
    checkpoint.save(directory.list_checkpoint_paths()[checkpoint.counters.steps])
    summary = write_report(tmp_path).summary
    assert [result["run"] for result in summary["results"]] == ["metrics"]
    assert list(summary["skipped"]) == [str(tmp_path / "checkpoints"), "weights"]


@pytest.mark.parametrize("command", ["report", "eval"])
def test_checkpoint_may_be_deleted_during_games(command, tictactoe_run, tmp_path, monkeypatch):
    directory = RunDirectory(shutil.copytree(tictactoe_run, tmp_path / "run"))
    play_matchups = assessment.play_matchups

    def delete_checkpoint_and_play(specs, *arguments):
        if len(specs) > 2:  # The tournament, for which the checkpoints have been selected.
            directory.list_checkpoint_paths()[0].unlink()
        return play_matchups(specs, *arguments)

    monkeypatch.setattr(assessment, "play_matchups", delete_checkpoint_and_play)
    assert run_cli_in_process(command, directory.path, "--games", 2) == 0
    assert 0 not in directory.list_checkpoint_paths()


def test_rating_without_search_separates_trained_from_untrained_network(tictactoe_run, tmp_path):
    shutil.copytree(tictactoe_run, tmp_path / "trained")
    overrides = "env=tictactoe", "stop.steps=10000", "algorithm.learn.learning_rate=1e-9"
    run_training(tmp_path / "frozen", *overrides, "evaluation.episodes=2")
    report = write_report(tmp_path, "--games", 40)
    search_ranking, network_ranking = report.summary["rankings"]
    assert search_ranking["measure"] == "Elo over mcts:100, at 32 simulations"
    assert network_ranking["measure"] == "Elo over mcts:100, without search"
    trained, frozen = (report.get_result(name) for name in ("trained", "frozen"))
    trained_elo, frozen_elo = (
        result["scores"][network_ranking["measure"]]["value"] for result in (trained, frozen)
    )
    assert trained_elo > frozen_elo + 100
    assert (trained["verdict"], frozen["verdict"]) == ("learned", "did not learn")


def test_alphago_stages_and_assembled_player_are_rated_on_one_scale(tmp_path):
    with tarfile.open(FIXTURE_RUNS_DIRECTORY / "format-1-alphago.tar.xz") as archive:
        archive.extractall(tmp_path)
    summary = write_report(tmp_path, "--games", 2).summary
    stage_names = [result["run"].partition(":")[2] for result in summary["results"]]
    assert stage_names == ["sl", "rollout", "rl", "value", ""]
    group_counts = {
        ranking["measure"].endswith("without search"): len(ranking["groups"])
        for ranking in summary["rankings"]
        if ranking["measure"].startswith("Elo")
    }
    assert group_counts == {True: 5, False: 2}
