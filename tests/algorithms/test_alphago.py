"""AlphaGo's input planes, policies, training stages and combined player."""

import json
import math
import shutil

import numpy as np
import pytest

import randori as library
from randori.algorithms.alphago.policies import (
    MASKED_LOGIT,
    GoNetworkPolicy,
    RolloutPolicy,
    create_policy_sampler,
)
from randori.algorithms.alphago.trainers import extract_learner_moves, sample_by_priority
from randori.algorithms.alphago.value import (
    RANDOM_INDEX,
    RL_INDEX,
    SL_INDEX,
    assign_value_game_policies,
)
from randori.algorithms.base import Experience
from randori.core.arrays import add_key_prefix, select_key_prefix
from randori.core.errors import RandoriError
from randori.core.jit import create_rng_state
from randori.export import export_onnx
from randori.games.go import alphago_planes as planes
from randori.games.go import rollouts
from randori.games.go.game import Go
from randori.games.rules import MOVER, ONGOING, RESULT
from randori.games.tictactoe import TicTacToe
from randori.inference.onnx_inference import OnnxInference, open_session
from randori.runs.config import Config, merge_configs
from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory, load_player_checkpoint
from randori.runs.metrics import read_metrics
from randori.runs.stages import make_stage_config
from randori.search.search import Search
from randori.search.settings import SearchSettings
from tests.helpers import (
    compose_config_dict,
    require_data_file,
    resume_training,
    run_cli_subprocess,
    run_training,
)

STAGES = ("sl", "rollout", "rl", "value")
NETWORK_OVERRIDES = "network.blocks=1", "network.channels=16"
ALPHAGO_OVERRIDES = (
    *("algorithm=alphago", "env=go5", *NETWORK_OVERRIDES),
    *("stages.rl.algorithm.exam_games=10", "stages.value.algorithm.exam_games=100"),
)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    sgf_directory = tmp_path_factory.mktemp("records")
    run_cli_subprocess(
        "match", "mcts:100", "mcts:100", "--env", "go5", "--games", 200, "--sgf", sgf_directory
    )
    return f"records={sgf_directory}"


@pytest.fixture(scope="module")
def run(records, tmp_path_factory):
    return run_training(
        tmp_path_factory.mktemp("alphago"), *ALPHAGO_OVERRIDES, records, "stop.steps=40000"
    ).run_directory


def get_marked_points(game, moves, plane):
    """The names of the points at which `plane` is non-zero after `moves`."""
    cells = game.observe(game.parse_position(moves)[None])[0, plane].ravel()
    return {game.move_name(cell) for cell in np.flatnonzero(cells)}


def test_planes_match_hand_computed_values():
    game = Go(9, planes="alphago")
    moves = "B1 A1 B2 A2 J9 H9"  # Black can capture two stones at A3.
    assert get_marked_points(game, moves, planes.CAPTURE_SIZE + 2) == {"A3"}
    assert get_marked_points(game, moves, planes.LIBERTIES) == {"A1", "A2", "J9"}
    assert get_marked_points(game, moves, planes.TURNS_SINCE + 1) == {"J9"}
    assert "A3" in get_marked_points(game, moves, planes.LIBERTIES_AFTER + 2)  # A2, A4 and B3.
    assert get_marked_points(game, f"{moves} B3", planes.SELF_ATARI_SIZE + 2) == {"A3"}
    assert len(get_marked_points(game, moves, planes.BLACK_TO_MOVE)) == 81
    assert not get_marked_points(game, "E5", planes.BLACK_TO_MOVE)
    assert {"A1", "C1"} & get_marked_points(game, "A2 E5 B2 E6 B1 E7", planes.SENSIBLE) == {"C1"}


def test_ladder_planes_account_for_ladder_breaker():
    game = Go(9, planes="alphago")
    ladder = "C4 D4 D3 J1 E3 {}"
    assert "D5" in get_marked_points(game, ladder.format("A9"), planes.LADDER_CAPTURE)
    assert not get_marked_points(game, ladder.format("A9 D5"), planes.LADDER_ESCAPE)
    assert get_marked_points(game, ladder.format("G6 D5"), planes.LADDER_ESCAPE) == {"E4"}


def test_rollout_policy_is_softmax_trained_by_gradient_ascent():
    game = Go(5)
    weights = np.zeros(rollouts.WEIGHT_COUNT, np.float32)
    state = game.parse_position("B1 A1")[None]
    capture = game.parse_move("A2")
    weights[rollouts.ATARI + 2] = math.log(22)  # As likely as the other 22 moves together.
    assert rollouts.compute_probabilities(state, weights)[0, capture] == pytest.approx(0.5)
    loss = rollouts.update_weights(state, np.int16([capture]), weights, 0.1)
    assert loss == pytest.approx(math.log(2))
    assert weights[rollouts.ATARI + 2] == pytest.approx(math.log(22) + 0.1 * (1 - 0.5))


def test_rollouts_fill_no_eye_and_pass_only_when_nothing_is_sensible(rng):
    game = Go(7)
    weights = rng.standard_normal(rollouts.WEIGHT_COUNT, np.float32)
    states = game.sample_positions(300, rng)
    sensible = game.get_sensible_action_masks(states)
    assert np.array_equal(rollouts.compute_probabilities(states, weights) > 0, sensible)
    assert 0 < sensible[:, -1].sum() == (~sensible[:, :-1].any(axis=1)).sum()
    players = states[:, MOVER].copy()
    outcomes = rollouts.run_rollouts(states, weights, create_rng_state(rng))
    assert ONGOING not in states[:, RESULT]
    assert np.array_equal(outcomes, np.sign(game.territory(states)[1]) * (1 - 2 * players))


def test_win_as_white_increases_probability_of_white_moves(records):
    config = Config.from_dict(
        make_stage_config(compose_config_dict(*ALPHAGO_OVERRIDES, records), "rl")
    )
    sl_config = Config.from_dict(
        make_stage_config(compose_config_dict(*ALPHAGO_OVERRIDES, records), "sl")
    )
    weights = sl_config.algorithm.trainer(sl_config.make_setup("learner")).weights()
    trainer = config.algorithm.trainer(
        config.make_setup("learner", stage_inputs=add_key_prefix("sl", weights))
    )
    arrays = {
        "lengths": np.int32([4]),
        "actions": np.int16([0, 12, 25, 25]),  # White wins on komi.
        "sides": np.int8([1]),
        "openings": np.int8([0]),
        "baselines": np.float16([0, 0]),
        "chances": np.float16([0.04, 0.04]),
    }
    experience = Experience(2, 1, arrays)
    moves = extract_learner_moves(experience, config.env)
    assert (moves.actions.tolist(), moves.outcomes.tolist()) == ([12, 25], [1, 1])

    def get_move_probability():
        policy = GoNetworkPolicy(config.make_setup("player"), trainer.weights(), "float32")
        logits, _ = policy(moves.states)
        return np.exp(logits[0, 12]) / np.exp(logits[0]).sum()

    initial_probability = get_move_probability()
    trainer.add(experience)
    trainer.update(0)
    assert get_move_probability() > initial_probability


def test_priority_sample_is_unbiased_and_always_includes_largest_row(rng):
    sizes = np.array([1e6, 3, 2, 1, 1, 0.5])
    totals = np.zeros(6)
    for _ in range(20000):
        rows, weights = sample_by_priority(sizes, 4, rng)
        assert 0 in rows
        totals[rows] += weights
    assert totals / 20000 == pytest.approx(np.ones(6), abs=0.05)


def test_sampler_returns_action_probability_at_its_temperature(rng):
    logits = np.tile(np.log([1.0, 3.0]), (50, 1))
    sampler = create_policy_sampler(lambda states: (logits, np.zeros(50)), 0.5, rng)
    actions, _, probabilities = sampler(logits)
    assert probabilities == pytest.approx(np.array([0.1, 0.9])[actions])


def test_value_games_have_one_random_move_between_the_two_policies():
    policy_indices = assign_value_game_policies(Go(5), np.array([2]))[0, :5]
    assert policy_indices.tolist() == [SL_INDEX, SL_INDEX, RANDOM_INDEX, RL_INDEX, RL_INDEX]


@pytest.mark.parametrize(("scales_exploration", "expected_visits"), [(False, 1), (True, 2)])
def test_eta_is_constant_or_grows_with_the_visits(scales_exploration, expected_visits, rng):
    """Cell 1 has the value 0.5 and the prior 0.4; cell 2 has 0 and 0.6, so it is visited first.

    With constant η = 1 it is not visited again. With scaling it is, in the sixth simulation:
    0.6 √6 / 2 > 0.5 + 0.4 √6 / 5.
    """

    def evaluate(observations):
        empty_counts = observations[:, 2].sum((1, 2))
        is_root = empty_counts == 9
        player_signs = 1 - 2 * (empty_counts % 2 == 0)
        has_first_cell = np.where(
            player_signs > 0, observations[:, 0, 0, 0], observations[:, 1, 0, 0]
        )
        logits = np.where(is_root[:, None], np.log([0.4, 0.6] + [1e-9] * 7), 0)
        return logits.astype(np.float32), (0.5 * player_signs * has_first_cell).astype(np.float32)

    game = TicTacToe()
    game.cell_maps = game.cell_maps[:1]
    game.action_maps = game.action_maps[:1]
    settings = SearchSettings(
        10, "puct", 1.0, None, proofs=False, scales_exploration=scales_exploration
    )
    search = Search(game, settings, 1, rng)
    search.set_inference_function(evaluate)
    search.search_states(game.start(1))
    assert search.get_edges(0)["visits"][:2].tolist() == [10 - expected_visits, expected_visits]


def test_each_stage_has_its_own_budget_metrics_and_player(run):
    steps = {
        name: run.get_stage_directory(name).load_latest_checkpoint().counters.steps
        for name in STAGES
    }
    assert steps["sl"] == pytest.approx(0.26 * 40_000, abs=1024)
    assert sum(steps.values()) >= 40_000
    last_metrics = {name: read_metrics(run.get_stage_directory(name).path)[-1] for name in STAGES}
    assert last_metrics["sl"]["accuracy"] > 0.2
    assert last_metrics["rollout"]["accuracy"] > 0.15
    assert "win_share" in last_metrics["rl"]
    assert last_metrics["value"]["held_out_error"] < last_metrics["value"]["constant_error"]
    for name in (*(f"{run.path}:{stage}" for stage in STAGES), run.path):
        assert library.load(name, simulations=20).act("C3") not in ("pass", "C3")
    with pytest.raises(RandoriError, match="did you mean 'rollout'"):
        library.load(f"{run.path}:rollouts")
    options = "--games", 10, "--simulations", 100, "algorithm.rollout_weight=1", "--json"
    result = run_cli_subprocess("match", run.path, f"{run.path}:rollout", *options)
    assert json.loads(result.stdout)["wins"] > 5


def test_leaf_value_mixes_value_network_and_rollout(run, rng):
    player = run.load_player_checkpoint()
    config = Config.from_dict(merge_configs(player.config, {"algorithm": {"rollout_weight": 0.25}}))
    states = config.env.sample_positions(50, rng)
    logits, mixed_values = config.algorithm.evaluator(
        config.make_setup("player"), player.weights, True
    )(states)
    setup = config.make_setup("player")
    _, values = GoNetworkPolicy(setup, select_key_prefix("value", player.weights), "float32")(
        states
    )
    _, outcomes = RolloutPolicy(select_key_prefix("rollout", player.weights), setup.rng)(states)
    assert mixed_values == pytest.approx(0.75 * values + 0.25 * outcomes, abs=1e-6)
    assert np.array_equal(
        logits[:, :-1] > MASKED_LOGIT, config.env.get_sensible_action_masks(states)[:, :-1]
    )


def test_resume_continues_stopped_stage(records, tmp_path):
    def stop_in_rl(status):
        if status.config.stage == "rl":
            RunControl(tmp_path).request_stop()

    records_copy = shutil.copytree(records.removeprefix("records="), tmp_path / "games")
    status = run_training(
        tmp_path, *ALPHAGO_OVERRIDES, f"records={records_copy}", "stop.steps=12000", show=stop_in_rl
    )
    run = RunDirectory(tmp_path)
    sl_counters = load_player_checkpoint(f"{tmp_path}:sl").counters
    assert (status.config.stage, status.stopped_by) == ("rl", "randori stop")
    with pytest.raises(RandoriError, match="has not reached its stage value"):
        run.load_player_checkpoint()
    shutil.rmtree(records_copy)
    assert resume_training(tmp_path).config.stage == "value"
    assert run.get_stage_directory("sl").load_latest_checkpoint().counters == sl_counters
    assert run.get_stage_directory("rl").load_latest_checkpoint().counters.incarnation == 2
    with pytest.raises(RandoriError, match="used its budget"):
        resume_training(tmp_path)

    value_counters = run.get_stage_directory("value").load_latest_checkpoint().counters
    assert resume_training(tmp_path, "stage=rollout").counters.incarnation == 1
    assert run.get_stage_directory("rollout.1").load_latest_checkpoint()
    assert run.get_stage_directory("value").load_latest_checkpoint().counters == value_counters


def test_rl_weights_draw_no_random_numbers(run):
    """Checkpoints call `weights` at times that depend on the clock."""
    checkpoint = run.get_stage_directory("rl").load_latest_checkpoint()
    config = Config.from_dict(checkpoint.config)
    setup = config.make_setup(
        "learner",
        stage_inputs=add_key_prefix(
            "sl", run.get_stage_directory("sl").load_latest_checkpoint().weights
        ),
    )
    trainer = config.algorithm.trainer(setup)
    snapshot = select_key_prefix("pool/0", checkpoint.state)
    trainer.restore(
        checkpoint.state | add_key_prefix("pool/1", snapshot) | {"pool_size": np.array(2)}
    )
    expected_rng_state = setup.rng.bit_generator.state
    assert select_key_prefix("opponent", trainer.weights()).keys() == snapshot.keys()
    assert setup.rng.bit_generator.state == expected_rng_state


def test_records_warm_start_the_zero_algorithms(records, tmp_path):
    settings = "env=go5", *NETWORK_OVERRIDES, "stop.steps=1000", "evaluation.episodes=2"
    run = run_training(tmp_path, *settings, records).run_directory
    first_path = next(iter(run.list_checkpoint_paths().values()))
    sl_checkpoint = run.get_stage_directory("sl").load_latest_checkpoint()
    weights = load_player_checkpoint(first_path).weights
    assert sl_checkpoint.counters.updates
    assert run.load_latest_checkpoint().counters.steps >= 1000
    assert all(
        np.array_equal(weights[name], array) for name, array in sl_checkpoint.weights.items()
    )


def test_stage_one_trains_on_19x19_with_handicap_games(tmp_path):
    settings = (
        "algorithm=alphago",
        "env=go19",
        "network.blocks=0",
        "network.channels=16",
        "stage=sl",
    )
    run = run_training(
        tmp_path, *settings, f"records={require_data_file('go19')}", "stop.steps=20000"
    ).run_directory
    assert read_metrics(run.get_stage_directory("sl").path)[-1]["accuracy"] > 0.1
    assert not run.get_stage_directory("rollout").path.exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm=alphago", "randori match .* --sgf"),
        ("algorithm=alphago env=connect4", "needs Go"),
        ("env=othello records=x", "games of Go"),
    ],
)
def test_incompatible_config_raises_error_that_names_requirement(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config_dict(*overrides.split())


def test_combined_player_exports_policy_and_value_networks(run):
    player = run.load_player_checkpoint()
    config = Config.from_dict(player.config)
    observations = config.env.observe(config.env.start(3))
    logits, values = open_session(export_onnx(config, player.weights)[0]).run(
        None, {"input": observations}
    )
    assert logits == pytest.approx(
        OnnxInference(select_key_prefix("sl", player.weights))(observations)[0], abs=1e-4
    )
    assert values == pytest.approx(
        OnnxInference(select_key_prefix("value", player.weights))(observations)[1][:, 0], abs=1e-4
    )
