"""Values on the command line and in YAML files, references between them, and sweeps."""

import json
import shutil
from pathlib import Path

import pytest

from randori.cluster import training
from randori.conf import compose
from randori.conf.overrides import expand_experiment, parse_overrides
from randori.core.errors import RandoriError
from randori.runs.directory import RunDirectory
from tests.cli_runner import run_cli_in_process
from tests.helpers import (
    FIXTURE_RUNS_DIRECTORY,
    compose_config,
    compose_config_dict,
    resume_training,
)

Q_LEARNING_OVERRIDES = "algorithm=q_learning", "runtime=inline"
RELEASED_RUN = FIXTURE_RUNS_DIRECTORY / "format-1-q_learning"


@pytest.fixture
def write_experiment(tmp_path):
    def write_file(text, encoding="utf-8"):
        path = tmp_path / "experiment.yaml"
        path.write_text(text, encoding=encoding)
        return f"experiment={path}"

    return write_file


def read_values(*overrides):
    return expand_experiment(parse_overrides(overrides))


@pytest.mark.parametrize(
    ("key", "text", "expected"),
    [
        ("env.kwargs.x", "1e-1", 0.1),
        ("env.kwargs.x", "1_000", 1000),
        ("env.kwargs.x", "False", False),
        ("env.kwargs.x", "null", None),
        ("env.kwargs.x", "'no'", "no"),
        ("env.kwargs.x", "'010'", "010"),
        ("env.kwargs.x", "4x4", "4x4"),
        ("env.kwargs.x", "1:30", "1:30"),
        ("env.kwargs.x", "[1e3, [a, '2']]", [1000.0, ["a", "2"]]),
        ("run_dir", "2027-13-45", "2027-13-45"),
        ("run_dir", "010", "010"),
        ("init", "5", "5"),
        ("mirror", "'None'", "None"),
        ("mirror", "NULL", None),
    ],
)
def test_value_is_the_same_on_the_command_line_and_in_a_file(key, text, expected, write_experiment):
    for override in (f"{key}={text}", write_experiment(f"{key}: {text}")):
        assert repr(read_values(override)) == repr({key: expected})


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("seed", "010"),
        ("env.kwargs.is_slippery", "no"),
        ("env.kwargs.x", "[true, Off]"),
        ("env.kwargs.x", "0x10"),
        ("env.kwargs.x", "None"),
        ("mirror", "None"),
        ("mirror", "false"),
        ("mirror", "~"),
    ],
)
def test_ambiguous_value_is_rejected_on_command_line_and_in_file(key, text, write_experiment):
    for override in (f"{key}={text}", write_experiment(f"{key}: {text}")):
        with pytest.raises(RandoriError, match=f"{key}=.* is ambiguous"):
            read_values(override)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_experiment_file_supports_anchors_and_unquoted_text(encoding, write_experiment):
    text = "env.kwargs:\r\n  a: &base {x: 1, y: café}\r\n  b: {<<: *base, x: 2}\r\n"
    assert read_values(write_experiment(text, encoding)) == {
        "env.kwargs.a.x": 1,
        "env.kwargs.a.y": "café",
        "env.kwargs.b.x": 2,
        "env.kwargs.b.y": "café",
    }


def test_nested_budget_on_the_command_line_replaces_that_of_the_file(write_experiment):
    stop = compose_config(write_experiment("stop: {minutes: 9}"), "stop={steps:5}").stop
    assert (stop.minutes, stop.steps) == (None, 5)


def make_alias_bomb(template):
    levels = (template.format(i=i, aliases=", ".join([f"*a{i - 1}"] * 9)) for i in range(1, 10))
    return "a0: &a0 {x: 1}\n" + "\n".join(levels)


MALFORMED_YAML = {
    "duplicate": ("x:\n  a: 1\nx:\n  b: 2", "line 3: duplicate key 'x'"),
    "self-reference": ("x: &a [*a]", "an alias contains itself"),
    "self-merge": ("x: &a {<<: *a}", "an alias contains itself"),
    "brackets": ("x: " + "[" * 5000 + "]" * 5000, "nesting exceeds"),
    "alias-bomb": (make_alias_bomb("a{i}: &a{i} [{aliases}]"), "aliases expand to more than"),
    "merge-bomb": (make_alias_bomb("a{i}: &a{i} {{<<: [{aliases}]}}"), "aliases expand"),
    "tag": ("x: !!python/name:os.system ''", "is not supported"),
    "list-key": ("[a]: 1", "expected a name as the key"),
    "syntax": ("x: [1", "is not valid YAML"),
    "list": ("- 1", "must hold settings"),
}


@pytest.mark.parametrize(("text", "message"), MALFORMED_YAML.values(), ids=MALFORMED_YAML)
def test_malformed_yaml_is_rejected_by_both_readers(text, message, write_experiment, tmp_path):
    with pytest.raises(RandoriError, match=message):
        read_values(write_experiment(text))
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(RandoriError, match=message):
        RunDirectory(tmp_path).read_config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("init: 5", "5 is neither a run directory nor a checkpoint"),
        ("init: [a]", "init takes one name or path"),
        ("env: [go]", "env takes one name or path"),
        ("stop.steps: 1\nstop: {steps: 2}", r"sets stop\.steps twice"),
        ("defaults: [/family/zero]", "cannot use '/family/zero' under defaults"),
        ("experiment: other.yaml", "names another experiment file"),
        ("algorithm.learn.value_lambda: 0,5", "lists several values"),
    ],
)
def test_invalid_experiment_is_rejected(text, message, write_experiment):
    with pytest.raises(RandoriError, match=message):
        compose_config_dict(write_experiment(text))


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("init", "5", "init=5 is not allowed"),
        ("run_dir", "2027-13-45", "resume cannot change run_dir"),
        ("seed", "010", "seed=010 is not allowed"),
    ],
)
def test_invalid_value_in_run_config_is_rejected(key, text, message, tmp_path):
    path = shutil.copytree(RELEASED_RUN, tmp_path / "run") / "config.yaml"
    lines = [line for line in path.read_text().splitlines() if not line.startswith(f"{key}:")]
    path.write_text("\n".join([*lines, f"{key}: {text}"]))
    with pytest.raises(RandoriError, match=message):
        resume_training(path.parent, "stop.steps=6000")


def test_run_config_round_trips_values_that_resemble_other_types(tmp_path):
    shared = [1e-7, 1e22, -3, None, True, float("inf")]
    strings = ["1e3", "010", "no", "None", "2027-01-01", "${seed}", "a,b", "", "1.5", "1.5e3"]
    kwargs = {"first": shared, "second": shared, "strings": strings, "<<": 1}
    config_dict = compose_config_dict(*Q_LEARNING_OVERRIDES)
    config_dict["env"]["kwargs"] = kwargs
    RunDirectory(tmp_path).write_config(config_dict)
    assert RunDirectory(tmp_path).read_config() == config_dict


def test_references_are_resolved_against_the_final_values(write_experiment):
    experiment = write_experiment("seed: 1\nrun_dir: runs/${algorithm}-${algorithm.epsilon.end}")
    config_dict = compose_config_dict(
        *(experiment, "env=FrozenLake-v1", "seed=7", "algorithm.epsilon=0.25"),
        *("env.kwargs.success_rate=${algorithm.gamma}", "workers=${seed}", "mirror=${seed}"),
    )
    assert config_dict["run_dir"] == "runs/q_learning-0.25"
    assert config_dict["env"]["kwargs"] == {"success_rate": 0.995}
    assert (config_dict["workers"], config_dict["mirror"]) == (7, "7")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["run_dir=${oc.env:HOME}"], "a resolver"),
        (["run_dir=runs/${sead}"], "did you mean 'seed'"),
        (["run_dir=${mirror}", "mirror=${run_dir}"], "circular"),
        (["run_dir=" + "${mirror}" * 200, "mirror=" + "${records}" * 200, "records=" + "x" * 200],
         "more than 10,000 characters"),
    ],
)  # fmt: skip
def test_invalid_reference_is_rejected(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config_dict(*overrides)


def test_stored_config_is_never_interpolated():
    saved = compose_config_dict(r"run_dir=\${oc.env:HOME}/\${seed}")
    assert saved["run_dir"] == "${oc.env:HOME}/${seed}"
    assert compose.compose_resumed_config(saved, saved, {"seed": 3})["run_dir"] == saved["run_dir"]


SWEEP_ENV_SOURCE = """
import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv


class Lake(FrozenLakeEnv):
    def __init__(self, layout_seed):
        super().__init__()
        if layout_seed == 0:
            raise RuntimeError("the constructor failed")
        self.layout_seed = layout_seed

    def step(self, action):
        if self.layout_seed == 1:
            raise RuntimeError("step failed")
        return super().step(action)


gymnasium.register("SweepLake-v0", Lake)
"""


def test_sweep_resolves_references_and_continues_after_exceptions(tmp_path, monkeypatch, caplog):
    """The constructor raises for seed 0, and `step` for seed 1."""
    monkeypatch.chdir(tmp_path)
    Path("sweep_env.py").write_text(SWEEP_ENV_SOURCE)
    status = run_cli_in_process(
        *("train", "-m", *Q_LEARNING_OVERRIDES, "env=sweep_env:SweepLake-v0", "stop.steps=300"),
        *("seed=0,1,2,3", "env.kwargs.layout_seed=${seed}", "run_dir=runs/${seed}"),
    )
    assert status == 1
    assert "0-seed=0 failed" in caplog.text and "1-seed=1 failed" in caplog.text
    for seed in (2, 3):
        checkpoint = RunDirectory(f"runs/{seed}").load_latest_checkpoint()
        assert checkpoint.counters.steps >= 300
        assert checkpoint.config["env"]["kwargs"] == {"layout_seed": seed}


def test_sweep_with_one_run_dir_uses_subdirectories(tmp_path, capsys):
    overrides = *Q_LEARNING_OVERRIDES, "stop.steps=300", "seed=1,2", f"run_dir={tmp_path}"
    assert run_cli_in_process("train", "-m", "--json", *overrides) == 0
    paths = [json.loads(line)["run_dir"] for line in capsys.readouterr().out.splitlines()]
    assert paths == [str(tmp_path / "0-seed=1"), str(tmp_path / "1-seed=2")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["-m", *Q_LEARNING_OVERRIDES, "algorithm.gamma=interval(0.9,0.99)"],
            "has no list of values",
        ),
        (["-m", "seed=glob(*)"], "has no list of values"),
        (["-m", "seed=range(0,0)"], "has no values"),
        (["seed=" + "[" * 5000 + "]" * 5000], "cannot read the value of seed"),
        (["workers=10000"], "workers=10000 needs"),
        (["algorithm.search.cache_megabytes=1e9"], "cache_megabytes=1000000000 needs"),
        (["algorithm.learn.window.max_megabytes=1e9"], "max_megabytes=1000000000 needs"),
        (["algorithm=dqn", "algorithm.window_megabytes=1e9"], "window_megabytes=1000000000 needs"),
    ],
)
def test_train_rejects_impossible_request_in_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        training, "_train_locked_run", lambda *arguments: pytest.fail("the run was started")
    )
    error = run_cli_in_process("train", *arguments)
    assert message in error and "\n" not in error
    assert not list(tmp_path.iterdir())


def test_resume_checks_memory_only_for_a_local_run():
    local = compose_config_dict(*Q_LEARNING_OVERRIDES)
    with pytest.raises(RandoriError, match="workers=10000 needs"):
        compose.compose_resumed_config(local, local, {"workers": 10_000})
    remote = compose_config_dict("algorithm=q_learning", "ray.address=auto")
    assert compose.compose_resumed_config(remote, remote, {"workers": 10_000})["workers"] == 10_000
