"""`randori.train` with classes as settings, `on_metrics`, and a user-defined opponent."""

import linecache
import shutil
import subprocess
import sys
import types

import numba
import pytest
import yaml

import randori
from randori.core.class_source import generate_module_source
from randori.games.tictactoe import TicTacToe
from randori.runs.metrics import read_metrics
from tests.helpers import REPOSITORY, compose_config_dict, resume_training

TABULAR_OVERRIDES = "algorithm=q_learning", "runtime=inline", "stop.steps=200000"
SELF_PLAY_OVERRIDES = "runtime=inline", "stop.steps=600", "evaluation.episodes=4"

NOTEBOOK_CELLS = [
    """
import numpy as np
from randori.games import DRAWN, HEADER, MOVER, PLY, RESULT, WON_BY, Game, Rules
import randori
PILE = 3
unrelated = open
""",
    """
PILE = 2 * PILE + 1
AMOUNTS = np.arange(1, 3)

def take_stones(state, action):
    state[HEADER] += AMOUNTS[action]
    if state[HEADER] >= PILE:
        state[RESULT] = WON_BY + state[MOVER]
    state[MOVER] ^= 1
    state[PLY] += 1

class Base(Game):
    state_size = HEADER + 1
    num_actions = len(AMOUNTS)
    max_moves = PILE
    observation_shape = (1, 1, PILE)

    def __init__(self):
        self.rules = Rules(take_stones, self.list_actions, self.write_planes)

    def list_actions(self, state, actions):
        actions[:2] = 0, 1
        return 2

    def write_planes(self, state, planes):
        planes[0, 0, state[HEADER]] = 1
""",
    """
class Nim(Base):
    name = "Nim"
""",
]


@pytest.fixture
def notebook(monkeypatch):
    """A function that runs a cell as IPython does: in a `__main__` with no file."""
    module = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)

    def run_cell(source):
        file_name = f"<cell-{len(linecache.cache)}>"
        entry = len(source), None, source.splitlines(keepends=True), file_name
        monkeypatch.setitem(linecache.cache, file_name, entry)
        exec(compile(source, file_name, "exec"), vars(module))
        return module

    return run_cell


def test_class_from_a_notebook_trains_and_loads_in_another_process(notebook, tmp_path):
    *_, module = map(notebook, NOTEBOOK_CELLS)
    run = randori.train(*SELF_PLAY_OVERRIDES, env=module.Nim, run_dir=tmp_path)
    source = (tmp_path / "code/nim.py").read_text()
    assert "PILE = 7" in source and "unrelated" not in source
    assert randori.match(run, "random", env=module.Nim, games=2, simulations=0)["game"] == "Nim"
    script = f"import randori; print(randori.load({str(tmp_path)!r}, 200).act(''))"
    # Taking one stone of seven leaves a multiple of three, which wins.
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"


def test_class_from_a_script_does_not_run_the_script_again(tmp_path):
    path = tmp_path / "script.py"
    statements = "print('start')", "print(randori.load('mcts:500', env=Nim).act(''))"
    path.write_text("\n".join([*NOTEBOOK_CELLS, *statements]))
    assert subprocess.check_output([sys.executable, path], text=True) == "start\n0\n"


def test_compiled_functions_and_closures_are_stored():
    offset = 2

    @numba.njit
    def add_offset(value):
        return value + offset

    class Adder:
        def add_twice(self, value):
            return add_offset(add_offset(value))

    source = generate_module_source(Adder)
    assert "@numba.njit" in source
    exec(source, namespace := {})
    assert namespace["Adder"]().add_twice(1) == 5


def test_variable_that_cannot_be_stored_is_named(notebook):
    module = notebook("log = object()\nclass Mine:\n    def read(self): return log")
    with pytest.raises(randori.RandoriError, match=r"cannot store the variable log \(object\)"):
        randori.train(env=module.Mine)


def test_built_in_class_selects_its_game():
    assert randori.load("random", env=TicTacToe).spec.env_section == {"_target_": "tictactoe"}


def test_on_metrics_sees_every_row_and_other_true_values_do_not_stop(tmp_path):
    rows = []
    run = randori.train(
        *TABULAR_OVERRIDES, run_dir=tmp_path, on_metrics=lambda row: rows.append(row) or 1
    )
    assert rows == run.metrics and run.summary["stopped_by"] == "stop.steps"


def test_on_metrics_stops_the_run_by_returning_true_or_raising(tmp_path):
    overrides = *TABULAR_OVERRIDES, "stop.steps=1e12"
    run = randori.train(*overrides, run_dir=tmp_path, on_metrics=lambda row: row["steps"] > 0)
    assert (run.summary["state"], run.summary["stopped_by"]) == ("stopped", "on_metrics")

    def raise_error(row):
        raise KeyError("pruned")

    with pytest.raises(KeyError, match="pruned"):
        run.resume(on_metrics=raise_error)
    saved_steps = max(int(path.stem[5:]) for path in tmp_path.glob("checkpoints/step-*"))
    assert saved_steps == read_metrics(tmp_path)[-1]["steps"] > run.summary["steps"]


@pytest.fixture(scope="module")
def opponent_run(tmp_path_factory):
    """A run whose opponent counts its moves in a file. The opponent's own file is then deleted."""
    directory = tmp_path_factory.mktemp("opponent")
    path = directory / "counter.py"
    path.write_text(
        "import randori\n"
        "class Counter(randori.Player):\n"
        "    def select_action(self, position):\n"
        f"        with open({str(directory / 'moves')!r}, 'a') as file: file.write('.')\n"
        "        return position.legal_actions[0]\n"
    )
    settings = {"env": "tictactoe", "evaluation": {"opponent": path}, "run_dir": directory / "run"}
    run = randori.train(*SELF_PLAY_OVERRIDES, **settings)
    path.unlink()
    return run.path


def test_opponent_rates_the_run_and_is_stored_with_it(opponent_run, tmp_path):
    moves_path = opponent_run.parent / "moves"
    move_count = moves_path.stat().st_size
    resume_training(shutil.copytree(opponent_run, tmp_path / "run"), "stop.steps=3000")
    assert 0 < move_count < moves_path.stat().st_size


def test_untrusted_run_cannot_start_its_opponent(opponent_run, tmp_path, monkeypatch):
    run = shutil.copytree(opponent_run, tmp_path / "run")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "other-user"))
    with pytest.raises(randori.RandoriError, match="--trust-code"):
        resume_training(run, "stop.steps=3000")
    config_dict = yaml.safe_load((run / "config.yaml").read_text())
    for name in (str(run / "code/counter.py"), "gtp:true"):
        config_dict["evaluation"]["opponent"] = name
        (run / "config.yaml").write_text(yaml.safe_dump(config_dict))
        with pytest.raises(randori.RandoriError, match=r"opponent takes FILE\.py"):
            resume_training(run, "stop.steps=3000")


def test_opponent_is_checked_before_training():
    with pytest.raises(randori.RandoriError, match="must define one class, a Player"):
        compose_config_dict(f"evaluation.opponent={REPOSITORY}/examples/dots_and_boxes.py")
    with pytest.raises(randori.RandoriError, match="needs --env openspiel:NAME"):
        compose_config_dict("evaluation.opponent=openspiel:mcts:100")
