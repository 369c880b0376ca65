"""Ratings, `eval`, reports, exports and records of runs on games with chance and scores."""

import json

import numpy as np
import pytest

import randori
from randori.games import json_lines
from randori.games.rules import CHANCE
from randori.inference.onnx_inference import open_session
from randori.report.ranking import rank_groups
from randori.report.scores import Measure, Score
from randori.runs.checkpoint import Checkpoint
from randori.runs.counters import Counters
from randori.runs.diagnosis import build_diagnosis
from randori.runs.metrics import read_metrics
from randori.runs.verdict import get_series
from tests.arena.test_general_matches import COLLECTOR, HIGH_CARD, NIM, read_records
from tests.cli_runner import run_cli_in_process
from tests.helpers import REPOSITORY, compose_config, run_training
from tests.report.conftest import capture_cli_output, write_report
from tests.toy_games import Collector

CARD_RUN = "algorithm=ppo", f"env={HIGH_CARD}"
SHORT_RUN = "stop.steps=6000", "evaluation.every_steps=1500", "evaluation.episodes=12"


def train_run(tmp_path_factory, *overrides):
    run_directory = tmp_path_factory.mktemp("general") / "run"
    run_training(run_directory, *overrides)
    return run_directory


@pytest.fixture(scope="module")
def collector_run(tmp_path_factory):
    return train_run(tmp_path_factory, f"env={COLLECTOR}", *SHORT_RUN)


@pytest.fixture(scope="module")
def nim_run(tmp_path_factory):
    return train_run(tmp_path_factory, f"env={NIM}", *SHORT_RUN, "evaluation.opponent=random")


@pytest.fixture(scope="module")
def card_run(tmp_path_factory):
    overrides = (
        "stop.steps=30000",
        "algorithm.envs=64",
        "evaluation.every_steps=10000",
        "evaluation.episodes=16",
    )
    return train_run(tmp_path_factory, *CARD_RUN, *overrides)


def run_json_command(*arguments):
    return json.loads(capture_cli_output(*arguments, "--json"))


def export_session(run_directory, path):
    capture_cli_output("export", run_directory, "--onnx", path)
    session = open_session(path.read_bytes())
    return session, session.get_modelmeta().custom_metadata_map


def test_one_player_run_is_rated_by_its_mean_score(collector_run):
    rows = read_metrics(collector_run)
    assert get_series(rows, "mean_score")[-1] == 4000
    assert not len(get_series(rows, "elo"))
    result = run_json_command("eval", collector_run)
    assert (result["games"], result["mean_score"]) == (100, 4000)
    assert "Mean score on collector: 4,000" in capture_cli_output("eval", collector_run)
    assert "no --anchor" in run_cli_in_process("eval", collector_run, "--anchor", "random")


def test_gate_of_one_player_game_compares_scores_on_the_same_dice(tmp_path):
    gate = "evaluation.gate.games=20", "evaluation.gate.simulations=0"
    run_training(tmp_path, f"env={COLLECTOR}", *SHORT_RUN, *gate)
    gate_scores = get_series(read_metrics(tmp_path), "gate_score")
    assert gate_scores.max() > 0.8
    assert gate_scores[-1] == 0.5  # Two perfect players tie in every game.


def test_three_player_run_has_share_of_wins_and_mean_score(nim_run):
    rows = read_metrics(nim_run)
    # The winner scores 1 and the others 0, so both metrics are equal.
    assert get_series(rows, "score") == pytest.approx(get_series(rows, "mean_score"))
    assert len(get_series(rows, "elo")) == len(get_series(rows, "score")) > 0
    result = run_json_command("eval", nim_run, "--games", 200)
    assert result["games"] == 201 and result["win_share_interval"][0] > 1 / 3
    first, *_, last = result["checkpoints"]
    assert first["steps"] == 0 and "player_mean_score" in first
    assert last["win_share"] == result["win_share"]


def test_card_run_selects_the_least_exploitable_weights(card_run):
    series = get_series(read_metrics(card_run), "exploitability")
    assert Checkpoint.load(card_run / "checkpoints/best.safetensors").score == series.min()
    result = run_json_command("eval", card_run, "--games", 20)
    assert result["anchor"] == "random" and result["exploitability"] == pytest.approx(series[-1])
    assert result["exploitability"] < result["checkpoints"][0]["exploitability"]
    assert "Exploitability" in capture_cli_output("eval", card_run, "--games", 4)


def test_large_card_game_is_rated_against_random_and_earlier_weights(tmp_path):
    overrides = (
        "stop.steps=4000",
        "algorithm.envs=64",
        "evaluation.every_steps=1000",
        "evaluation.episodes=6",
    )
    run_training(tmp_path, "algorithm=ppo", "env=openspiel:kuhn_poker(players=3)", *overrides)
    last_row = [row for row in read_metrics(tmp_path) if "mean_score" in row][-1]
    assert "mean_score_against_past" in last_row and "exploitability" not in last_row


def test_report_has_each_kind_of_result(collector_run, nim_run, card_run, tmp_path):
    path = tmp_path / "report.html"
    report = write_report(collector_run, nim_run, card_run, "--out", path, "--games", 10)
    collector, nim, card = report.summary["results"]
    assert not report.summary["skipped"]
    assert collector["verdict"] == card["verdict"] == "learned"
    assert collector["scores"]["Mean score, without search"]["value"] == 4000
    assert "Share of wins against random, without search" in nim["scores"]
    assert next(iter(card["scores"])) == "Exploitability"
    page = path.read_text()
    assert "The final score is 4,000" in page and "[heads]" in page and ">exploitability<" in page


def test_lower_exploitability_ranks_first():
    measure = Measure("Exploitability", sign=-1)
    scores = {label: [{measure: Score(x, None, "exact")}] for label, x in (("a", 0.3), ("b", 0.1))}
    assert [group.label for group in rank_groups(scores)[0].groups] == ["b", "a"]


@pytest.mark.parametrize(
    ("overrides", "name", "series", "expected_verdict", "expected_findings"),
    [
        (CARD_RUN, "exploitability", [0.1] * 8, "learned", []),
        (CARD_RUN, "exploitability", [0.9] * 8, "did not learn", ["no learning"]),
        (
            [f"env={COLLECTOR}"],
            "mean_score",
            [900, 905, 2000, 3000, 4000, 4000, 910, 900],
            "not judged",
            ["lost progress"],
        ),
        (["env=connect4", "algorithm=ppo"], "score", [0.9] * 8, "learned", []),
        (["env=connect4", "algorithm=ppo"], "score", [0.52] * 8, "did not learn", ["no learning"]),
    ],
)
def test_verdict_follows_the_main_metric(
    overrides, name, series, expected_verdict, expected_findings
):
    rows = [{"steps": 2000 * number, name: value} for number, value in enumerate(series, 1)]
    counters = Counters(steps=16_000, updates=100)
    diagnosis = build_diagnosis(compose_config(*overrides), counters, rows)
    assert diagnosis.verdict.name == expected_verdict
    assert [finding.name for finding in diagnosis.findings] == expected_findings


def test_rating_is_smaller_for_long_games_and_slow_playouts():
    assert compose_config(f"env={NIM}").evaluation.opponent_name == "mcts:1000"
    assert compose_config(f"env={REPOSITORY}/examples/game_2048.py").evaluation.episodes == 8
    backgammon = "env=openspiel:backgammon"
    assert compose_config(backgammon).evaluation.opponent_name == "random"
    config = compose_config(backgammon, "evaluation.opponent_simulations=7")
    assert config.evaluation.opponent_name == "mcts:7"


def test_exported_network_has_a_value_for_each_player(nim_run, tmp_path):
    session, metadata = export_session(nim_run, tmp_path / "nim.onnx")
    assert "(mover + k)" in json.loads(metadata["outputs"])["values"]
    agent = randori.load(nim_run, 0)
    planes = agent.parse_position("2 2 1").observation[None]
    logits, values = session.run(None, {"input": planes})
    assert values.shape == (1, 3) and values.argmax() == 0
    assert values[0, 0] == pytest.approx(agent.value("2 2 1"), abs=1e-4)
    assert json.loads(metadata["move_names"])[logits.argmax()] == "2"


def test_exported_card_player_has_the_probabilities_of_the_run(card_run, tmp_path):
    session, metadata = export_session(card_run, tmp_path / "card.onnx")
    assert "Sample from it" in json.loads(metadata["outputs"])["logits"]
    sample = json.loads(metadata["sample"])
    logits = session.run(["logits"], {"input": np.float32(sample["input"])})[0][0]
    policy = randori.load(card_run).analyze(" ".join(sample["moves"]))["policy"]
    expected = [policy["check"], policy["bet"]]
    assert np.exp(logits) / np.exp(logits).sum() == pytest.approx(expected, abs=1e-3)
    assert "no self-play games" in run_cli_in_process(
        "export", card_run, "--games", tmp_path / "games.jsonl"
    )


def test_exported_games_with_chance_and_scores_replay_and_teach_a_new_run(collector_run, tmp_path):
    path = tmp_path / "games.jsonl"
    capture_cli_output("export", collector_run, "--games", path)
    records = read_records(path)
    for record in records[:50]:
        states = json_lines.replay_record(Collector(), record).states
        assert record.returns == Collector().get_returns(states)[-1].tolist()
        assert record.movers == [CHANCE, 0] * 4 and record.values[::2] == [None] * 4
        assert all(ply % 2 for ply in record.random_plies)
    summary = run_json_command("records", path, "--env", COLLECTOR)
    assert summary["skipped"] == 0 and 2200 < summary["mean_scores"][0] <= 4000

    capture_cli_output("export", collector_run, "--games", tmp_path / "games.npz")
    arrays = np.load(tmp_path / "games.npz")
    assert arrays["returns"].tolist() == [records[i].returns[0] for i in arrays["game_indices"]]
    assert arrays["value_targets"].shape == (len(arrays["returns"]), 1)

    student = tmp_path / "student"
    run_training(
        student, f"env={COLLECTOR}", f"records={path}", "stage=distill", "stop.steps=20000"
    )
    agent = randori.load(f"{student}:distill", 0)
    assert [agent.act(coin) for coin in ("heads", "tails")] == ["left", "right"]
    teacher_value = arrays["value_targets"][arrays["plies"] == 1].mean()
    assert agent.value("heads") == pytest.approx(teacher_value, rel=0.15)


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        ('{"moves": "heads left", "returns": [1000]}', "only the rules can give its scores"),
        ('{"moves": "%s", "returns": [400]}' % ("heads left " * 4), "which give [4000.0]"),
        ('{"moves": ["left"]}', "not a chance outcome"),
        ('{"moves": 7}', "Expected str | array, got int"),
    ],
)
def test_file_without_a_usable_game_is_rejected_with_the_reason(line, expected_text, tmp_path):
    path = tmp_path / "games.jsonl"
    path.write_text(line)
    message = run_cli_in_process("records", path, "--env", COLLECTOR)
    assert "line 1" in message and expected_text in message


def test_card_game_is_recorded_but_not_distilled(tmp_path):
    path = tmp_path / "games.jsonl"
    randori.match("random", "random", env=HIGH_CARD, games=10, save=path)
    summary = run_json_command("records", path, "--env", HIGH_CARD)
    assert summary["games"] == 10 and sum(summary["mean_scores"]) == 0
    with pytest.raises(randori.RandoriError, match="hidden information"):
        run_training(tmp_path / "run", *CARD_RUN, f"records={path}")
