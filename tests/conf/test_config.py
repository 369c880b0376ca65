"""Composition: each group's options, precedence, validation, `--cfg` and the reference page."""

import json
import shutil

import pytest
import yaml

from randori.conf import compose, layers, reference
from randori.conf.explain import explain_run
from randori.conf.overrides import parse_overrides
from randori.core import hardware, user_code
from randori.core.errors import RandoriError
from randori.runs.config import Config, flatten_config
from randori.runs.stages import make_stage_config
from tests.helpers import (
    FIXTURE_RUNS_DIRECTORY,
    REPOSITORY,
    assert_one_line_error,
    compose_config,
    compose_config_dict,
    list_missing_parameters,
    run_cli_subprocess,
)

CONNECT4_RUN = FIXTURE_RUNS_DIRECTORY / "format-1-connect4"
GO_RUN = FIXTURE_RUNS_DIRECTORY / "format-1-gumbel_zero"
# By override: the algorithm's class, the task's name, the network's class, minutes and steps.
EXPECTED_OPTIONS = {
    "algorithm=actor_critic": ("PolicyGradient", "CartPole-v1", "Mlp", None, 300_000),
    "algorithm=alphago": ("AlphaGo", "go9", "ResNet", 58, None),
    "algorithm=alphago_zero": ("Zero", "connect4", "ResNet", 5, None),
    "algorithm=alphazero": ("Zero", "connect4", "ResNet", 3, None),
    "algorithm=dqn": ("Dqn", "CartPole-v1", "Mlp", None, 120_000),
    "algorithm=expected_sarsa": ("Tabular", "FrozenLake-v1", "Table", 0.75, 40_000_000),
    "algorithm=gumbel_zero": ("Zero", "connect4", "ResNet", 3, None),
    "algorithm=ppo": ("Ppo", "CartPole-v1", "Mlp", None, 300_000),
    "algorithm=q_learning": ("Tabular", "FrozenLake-v1", "Table", 0.75, 40_000_000),
    "algorithm=reinforce": ("PolicyGradient", "CartPole-v1", "Mlp", None, 500_000),
    "algorithm=sarsa": ("Tabular", "FrozenLake-v1", "Table", 0.75, 40_000_000),
    "env=CliffWalking-v1": ("Tabular", "CliffWalking-v1", "Table", 0.75, 40_000_000),
    "env=FrozenLake-v1": ("Tabular", "FrozenLake-v1", "Table", 0.75, 40_000_000),
    "env=connect4": ("Zero", "connect4", "ResNet", 3, None),
    "env=file": ("Zero", "tictactoe", "ResidualMlp", 3, None),
    "env=go": ("Zero", "go9", "ResNet", 60, None),
    "env=gomoku": ("Zero", "gomoku", "ResNet", 15, None),
    "env=gymnasium": ("Ppo", "CartPole-v1", "Mlp", None, 300_000),
    "env=openspiel": ("Zero", "openspiel:tic_tac_toe", "ResidualMlp", 3, None),
    "env=othello": ("Zero", "othello", "ResNet", 15, None),
    "env=pettingzoo": ("Ppo", "pettingzoo:tictactoe_v3", "Mlp", 10, None),
    "env=tictactoe": ("Zero", "tictactoe", "ResNet", None, 200_000),
    "experiment=alphago_zero_paper": ("Zero", "go19", "ResNet", None, 1_200_000_000),
    "experiment=cliff": ("Tabular", "CliffWalking-v1", "Table", None, 12_000),
    "experiment=connect4_long": ("Zero", "connect4", "ResNet", 30, None),
    "experiment=go19_gpu": ("Zero", "go19", "ResNet", 10_080, None),
    "experiment=gradient_weights": ("PolicyGradient", "CartPole-v1", "Mlp", None, 100_000),
}
ALPHAGO_OVERRIDES = "algorithm=alphago", "records=games"


@pytest.fixture(autouse=True)
def _hide_gpus(monkeypatch):
    monkeypatch.setattr(hardware, "count_gpus", lambda: 0)


@pytest.mark.parametrize(
    "override",
    [
        f"{group}={name}"
        for group in ("algorithm", "env", "experiment")
        for name in layers.list_options(group)
    ],
)
def test_shipped_option_composes_expected_run_without_class_defaults(override):
    config_dict = compose_config_dict(
        *(ALPHAGO_OVERRIDES if override in ALPHAGO_OVERRIDES else [override])
    )
    config = Config.from_dict(config_dict)
    actual = type(config.algorithm).__name__, config.env.name, type(config.network).__name__
    assert (*actual, config.stop.minutes, config.stop.steps) == EXPECTED_OPTIONS[override]
    assert list_missing_parameters(config, config_dict) == ["stage"]
    for name in config.stages:
        stage = make_stage_config(config_dict, name)
        assert list_missing_parameters(Config.from_dict(stage), stage) == []


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stop.minuts=3", "did you mean 'stop.minutes'"),
        ("+stop.minuts=3", "did you mean 'stop.minutes'"),
        ("channels=9", "did you mean 'network.channels'"),
        ("algoritm=alphazero", "did you mean 'algorithm'"),
        ("algorithm=alphazer", "did you mean 'alphazero'"),
        ("env=conect4", "did you mean 'connect4'"),
        ("runtime=inlin", "did you mean 'inline'"),
        ("stop=3", "did you mean 'stop.minutes'"),
        ("stop.minutes=-1", "stop.minutes=-1 is not allowed"),
        ("stop.minutes=nan", "finite"),
        ("stop.minutes=null", "needs a budget"),
        ("stop.return=1", "a board game has no return"),
        ("algorithm.learn.lead_weight=1", "need Go or Othello, and spatial heads$"),
        ("workers=0", "workers=0 is not allowed"),
        ("workers=many", "workers=many is not allowed"),
        ("seed=1.5", "seed=1.5 is not allowed"),
        ("seed", "key=value"),
        ("network.channels=0", "network.channels=0 is not allowed"),
        ("algorithm.search.simulations=0", "at least 2"),
        ("algorithm.learn.learning_rate.until=0.1", "must not come after"),
        ("network._target_=os.system", "not a subclass of Network"),
        ("redis.url=localhost", "must look like"),
        ("redis.url=redis://:secret@localhost", "RANDORI_REDIS_PASSWORD"),
        ("redis.url=redis://localhost?password=secret", "RANDORI_REDIS_PASSWORD"),
        ("mirror=s3://KEY:secret/cd@bucket/x", "take the credentials out of mirror"),
        ("mirror=s3://KEY/1:ab/secret@bucket/x", "take the credentials out of mirror"),
        ("mirror=https://secret@host/x", "take the credentials out of mirror"),
        ("mirror=s3://bucket/x?X-Amz-Signature=secret", "take the credentials out of mirror"),
        ("records=https://user:secret@host/x", "take the credentials out of records"),
        ("redis.url=redis://user:ab/secret@localhost", "RANDORI_REDIS_PASSWORD"),
        ("network._target_=net.py@" + "0" * 32 + ":Net", "--trust-code"),
        ("init=/nonexistent", "neither a run directory nor a checkpoint"),
    ],
)
def test_invalid_override_raises_error_with_hint(override, message):
    with pytest.raises(RandoriError, match=message) as error:
        compose_config_dict(override)
    assert "secret" not in str(error.value)


def test_invalid_override_prints_one_line_and_creates_no_files(tmp_path):
    assert_one_line_error(
        run_cli_subprocess("train", "stop.minuts=3", cwd=tmp_path), "stop.minutes"
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["~/a b", "läufe/a=b (1),#2", "1e3"])
def test_paths_are_parsed_verbatim(path):
    assert compose_config(f"run_dir={path}").run_dir == path


def test_budget_override_replaces_default_budget():
    assert (compose_config().stop.minutes, compose_config().stop.steps) == (3, None)
    stop = compose_config("stop.steps=1e6").stop
    assert (stop.minutes, stop.steps) == (None, 1_000_000)


def test_cfg_prints_the_settings():
    printed = yaml.safe_load(
        run_cli_subprocess("train", "seed=4", "--cfg", "algorithm=alphazero").stdout
    )
    assert (printed["seed"], printed["algorithm"]["search"]["rule"]) == (4, "puct")


def get_sources(*overrides):
    """Return the comment that `--cfg` prints for each setting."""
    _, text = explain_run(parse_overrides(overrides))
    lines = []
    for line in text.splitlines():
        entry, _, source = line.partition("  # ")
        lines.append(f"{entry.partition(':')[0]}: {json.dumps(source) if source else ''}")
    return dict(flatten_config(yaml.safe_load("\n".join(lines))))


def test_cfg_names_the_source_of_each_value(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("seed: 1\nworkers: 3\nalgorithm.learn.learning_rate: 0.1")
    sources = get_sources("env=go7", "records=x", f"experiment={path}", "seed=2", "flow.max_lag=3")
    expected = {
        "runtime": "conf/config.yaml",
        "env.komi": "conf/env/go.yaml",
        "env.size": "command line",
        "network.channels": "conf/network/resnet.yaml",
        "auto.blocks": "conf/tuned/gumbel_zero-go.yaml",
        "algorithm.search.exploration": "conf/family/zero.yaml",
        "algorithm.learn.learning_rate.end": str(path),
        "stages.sl.share": "conf/stage/sl.yaml",
        "stages.sl.flow.max_lag": "command line",
        "workers": str(path),
        "seed": "command line",
    }
    assert {key: sources[key] for key in expected} == expected
    assert get_sources(f"init={CONNECT4_RUN}")["network.blocks"] == f"init={CONNECT4_RUN}"


@pytest.mark.parametrize(
    "overrides",
    [
        ("experiment=gradient_weights", "algorithm.learning_rate=1e-5", r"run_dir=no \${seed} é"),
        (*ALPHAGO_OVERRIDES, "env=go5", "flow.max_lag=3", "stages.rl.flow.max_lag=5"),
        (
            "env=tictactoe",
            "algorithm.play.fast_simulations=3",
            "allow_unused=[algorithm.play.fast_simulations]",
        ),
        ("env=FrozenLake-v1", "env.kwargs.desc=[SF,FG]", "env.kwargs.map_name='no'"),
        (f"env={REPOSITORY}/examples/dots_and_boxes.py",),
        (f"init={CONNECT4_RUN}",),
    ],
)
def test_cfg_output_is_an_experiment_that_composes_the_same_run(overrides, tmp_path):
    path = tmp_path / "printed.yaml"
    path.write_text(explain_run(parse_overrides(overrides))[1], encoding="utf-8")
    assert compose_config_dict(f"experiment={path}") == compose_config_dict(*overrides)


def test_group_override_replaces_that_group_in_cfg_output(tmp_path):
    path = tmp_path / "printed.yaml"
    path.write_text(explain_run({"seed": 5})[1])
    config = compose_config(f"experiment={path}", "algorithm=alphazero")
    assert (config.seed, config.algorithm.search.rule) == (5, "puct")


@pytest.mark.parametrize("name", layers.list_options("experiment"))
def test_copy_of_shipped_experiment_composes_the_same_run(name, tmp_path):
    path = shutil.copy(layers.CONF_DIRECTORY / f"experiment/{name}.yaml", tmp_path / "mine.yaml")
    expected = compose_config_dict(f"experiment={name}")
    expected["recipe"]["experiment"] = None
    assert compose_config_dict(f"experiment={path}") == expected


def get_stage_max_lags(*overrides):
    config_dict = compose_config_dict(*ALPHAGO_OVERRIDES, *overrides)
    return [
        make_stage_config(config_dict, name)["flow"]["max_lag"] for name in config_dict["stages"]
    ]


def test_override_takes_precedence_over_stage_yaml(tmp_path):
    assert get_stage_max_lags() == [None, None, 24, None]
    assert get_stage_max_lags("flow.max_lag=3") == [3, 3, 3, 3]
    assert get_stage_max_lags("stages.rl.flow.max_lag=5", "flow.max_lag=3") == [3, 3, 5, 3]
    assert get_stage_max_lags("stages.value.flow.max_lag=7") == [None, None, 24, 7]
    path = tmp_path / "mine.yaml"
    path.write_text("stages.rl.flow.max_lag: 5")
    assert get_stage_max_lags(f"experiment={path}", "flow.max_lag=3") == [3, 3, 3, 3]


def test_playout_weight_and_stepped_schedule_can_be_set():
    assert (
        compose_config("algorithm.search.playout_weight=0.5").algorithm.search.playout_weight == 0.5
    )
    assert compose_config(
        "algorithm=dqn", "algorithm.epsilon.stepped=true"
    ).algorithm.epsilon.stepped


@pytest.mark.parametrize(
    ("algorithm", "override", "cause"),
    [
        ("gumbel_zero", "algorithm.search.dirichlet_weight=0.3", "algorithm.search.rule=gumbel"),
        ("gumbel_zero", "algorithm.play.temperature=1", "algorithm.play.temperature_plies=0"),
        ("gumbel_zero", "algorithm.play.played_out_share=0.5", "algorithm.play.resign=false"),
        ("gumbel_zero", "evaluation.gate.win_share=0.6", "evaluation.gate.games=0"),
        ("alphazero", "algorithm.search.considered_moves=4", "algorithm.search.rule=puct"),
        ("alphago_zero", "network.head_channels=4", "network.heads=alphago_zero"),
        ("reinforce", "algorithm.critic_learning_rate=0.1", "algorithm.weight=reward_to_go"),
        ("reinforce", "algorithm.whole_episodes=false", "algorithm.weight=reward_to_go"),
        ("actor_critic", "algorithm.horizon=5", "algorithm.whole_episodes=false"),
    ],
)
def test_ignored_setting_is_rejected_unless_allowed(algorithm, override, cause):
    key = override.partition("=")[0]
    with pytest.raises(RandoriError, match=f"{key} has no effect with {cause}"):
        compose_config_dict(f"algorithm={algorithm}", override)
    allowed = compose_config_dict(f"algorithm={algorithm}", override, f"allow_unused=[{key}]")
    assert allowed != compose_config_dict(f"algorithm={algorithm}")


def test_setting_is_accepted_with_the_rule_that_uses_it():
    config = compose_config("algorithm.search.rule=puct", "algorithm.search.dirichlet_weight=0.3")
    assert config.algorithm.search.dirichlet_weight == 0.3


@pytest.mark.parametrize(
    ("algorithm", "override"),
    [
        ("q_learning", "algorithm.rule=sarsa"),
        ("q_learning", "algorithm=sarsa"),
        ("gumbel_zero", "algorithm.search.rule=puct"),
        ("reinforce", "algorithm.weight=baseline"),
        ("ppo", "algorithm._target_=dqn"),
    ],
)
def test_resume_rejects_a_different_algorithm(algorithm, override):
    saved = compose_config_dict(f"algorithm={algorithm}")
    with pytest.raises(RandoriError, match=f"resume cannot change {override.partition('=')[0]};"):
        compose.compose_resumed_config(saved, saved, parse_overrides([override]))


def test_resume_rejects_a_rule_that_was_edited_in_the_config_file():
    trained = compose_config_dict("algorithm=q_learning")
    edited = compose_config_dict("algorithm=q_learning", "algorithm.rule=sarsa")
    with pytest.raises(RandoriError, match=r"resume cannot change algorithm\.rule"):
        compose.compose_resumed_config(edited, trained, {})


@pytest.fixture
def gpu_layers(tmp_path, monkeypatch):
    """A machine with one GPU, and a copy of conf/ whose GPU layers have known values."""
    directory = shutil.copytree(layers.CONF_DIRECTORY, tmp_path / "conf")
    header = "# @package _global_\n"
    (directory / "gpu/zero.yaml").write_text(f"{header}algorithm: {{play: {{games: 777}}}}")
    for path in directory.glob("gpu/*-*.yaml"):
        path.unlink()
    (directory / "gpu/gumbel_zero-go.yaml").write_text(
        f"{header}algorithm: {{play: {{games: 999}}}}\nnetwork: {{blocks: 11}}"
    )
    monkeypatch.setattr(hardware, "count_gpus", lambda: 1)
    monkeypatch.setattr(layers, "CONF_DIRECTORY", directory)


@pytest.mark.parametrize(
    ("overrides", "game_count", "block_count"),
    [
        (["env=go9"], 999, 11),
        (["env=go9", "algorithm=alphazero"], 777, 6),
        (["env=go9", "algorithm.play.games=5"], 5, 11),
        (["experiment=go19_gpu"], 1024, 10),
        (["env=go9", "device=cpu"], 64, 6),
        (["env=go9", "ray.address=auto"], 64, 6),
        ([f"init={GO_RUN}"], 999, 2),
    ],
)
def test_gpu_layer_precedence(overrides, game_count, block_count, gpu_layers):
    config = compose_config(*overrides)
    assert (config.algorithm.play.games, config.network.blocks) == (game_count, block_count)


def test_shipped_gpu_layer_applies_only_to_a_local_run_with_a_gpu(monkeypatch):
    key = "algorithm.play.games"
    assert get_sources("env=go9")[key] == "conf/family/zero.yaml"
    monkeypatch.setattr(hardware, "count_gpus", lambda: 2)
    assert get_sources("env=go9")[key] == "conf/gpu/gumbel_zero-go.yaml"
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    assert get_sources("env=go9")[key] == "conf/family/zero.yaml"


def test_import_path_of_builtin_class_is_stored_as_its_stable_name():
    config_dict = compose_config_dict("env=gomoku", "env._target_=randori.games.gomoku.Gomoku")
    assert config_dict["env"] == {"_target_": "gomoku", "size": 15, "line": 5}
    assert user_code.resolve_target("gomoku") is type(Config.from_dict(config_dict).env)


def test_settings_page_is_current():
    page = (REPOSITORY / reference.PAGE_PATH).read_text(encoding="utf-8")
    assert page == reference.update_reference(page), "run `python -m randori.conf.reference`"


def test_every_setting_has_a_description():
    paths = layers.CONF_DIRECTORY.rglob("*.yaml")
    settings = [setting for path in paths for setting in reference.read_settings(path)[1]]
    keys = {setting.key for setting in settings if not setting.key.startswith("stages.")}
    keys |= {setting.key for setting in settings if ".algorithm." in setting.key}
    assert "algorithm.search.rule" in keys
    assert keys - {setting.key for setting in settings if setting.description} == set()
