"""The modules that a user's file imports from its directory are stored and trusted with it."""

import json
import shutil
import subprocess
import sys

import pytest

import randori
from randori.conf.job_files import copy_job_files
from randori.core import user_code
from randori.core.errors import RandoriError
from randori.core.local_imports import collect_sources
from randori.games import Game
from tests.helpers import assert_one_line_error, resume_training, run_cli_subprocess, run_training

GAME_SOURCE = """
import pile.moves
from randori.games import HEADER, Game, Rules
from sizes import STONES

def observe(state, planes):
    import sizes  # An import inside a function.
    planes[0, 0, sizes.STONES - 1 - state[HEADER]] = 1

class Stones(Game):
    rules = Rules(pile.moves.play, pile.moves.legal, observe)
    state_size = HEADER + 1
    num_actions = 2
    max_moves = STONES
    observation_shape = (1, 1, STONES)
"""
MOVES_SOURCE = """
from randori.games import HEADER, MOVER, PLY, RESULT, WON_BY
from . import STONES

def play(state, action):
    state[HEADER] += action + 1
    if state[HEADER] >= STONES:
        state[RESULT] = WON_BY + state[MOVER]
    state[MOVER] = 1 - state[MOVER]
    state[PLY] += 1

def legal(state, actions):
    actions[:2] = 0, 1
    return 2
"""
SOURCES = {
    "stones.py": GAME_SOURCE,
    "sizes.py": "STONES = 7\n",
    "pile/__init__.py": "from sizes import STONES\n",
    "pile/moves.py": MOVES_SOURCE,
}
SHORT_RUN_OVERRIDES = "stop.steps=300", "evaluation.episodes=2", "evaluation.opponent_simulations=2"


def write_files(directory, sources):
    """Write `sources`, by relative path, and return the path of the first."""
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(source)
    return directory / next(iter(sources))


def pin_game(directory, sources):
    return user_code.pin_target(str(write_files(directory, sources)), Game)


@pytest.fixture(scope="module")
def stones_run(tmp_path_factory):
    """A run whose original files have been deleted."""
    directory = tmp_path_factory.mktemp("stones")
    path = write_files(directory / "source", SOURCES | {"unused.py": "raise SystemExit"})
    run = run_training(directory / "run", f"env={path}", *SHORT_RUN_OVERRIDES).run_directory
    shutil.rmtree(path.parent)
    return run


@pytest.mark.parametrize(
    ("source", "expected_names"),
    [
        ("import a", ["a.py"]),
        ("from . import a", ["a.py"]),
        ("from .. import a", []),
        ("from b import *", ["a.py", "b.py"]),
        ("import c.d as d", ["c/__init__.py", "c/d.py", "c/e.py"]),
        ("from c import e, name", ["c/__init__.py", "c/e.py"]),
        ("from namespace import f", ["namespace/f.py"]),
        ("import invalid", ["invalid.py"]),
        ("import numpy, random, randori.games, extension, missing", []),
    ],
)
def test_imports_are_followed_transitively(source, expected_names, tmp_path):
    empty_names = "c/__init__.py c/e.py namespace/f.py numpy.py random.py randori/__init__.py"
    write_files(tmp_path, dict.fromkeys(empty_names.split(), ""))
    write_files(tmp_path, {"extension/__init__.py": "", "extension/core.so": ""})
    write_files(tmp_path, {"a.py": "import main", "b.py": "import a", "main.py": source})
    write_files(tmp_path, {"c/d.py": "from .e import x", "invalid.py": "def"})
    sources = collect_sources("main.py", source, tmp_path).sources
    assert sorted(sources.keys() - {"main.py"}) == expected_names


def test_modules_of_the_same_name_do_not_collide(tmp_path):
    targets = [
        pin_game(tmp_path / str(count), SOURCES | {"sizes.py": f"STONES = {count}"})
        for count in (4, 5)
    ]
    games = [user_code.resolve_target(target)() for target in targets]
    observations = [game.observe(game.start(1)).ravel().tolist() for game in games]
    assert observations == [[0, 0, 0, 1], [0, 0, 0, 0, 1]]
    assert not {"sizes", "pile", "stones"} & sys.modules.keys()
    with pytest.raises(RandoriError, match=r"both called sizes\.py"):
        user_code.get_pinned_sources(targets)


def test_target_changes_only_with_an_imported_module(tmp_path):
    target = pin_game(tmp_path, SOURCES)
    assert pin_game(tmp_path, SOURCES | {"unused.py": ""}) == target
    assert pin_game(tmp_path, SOURCES | {"pile/moves.py": f"{MOVES_SOURCE}\n"}) != target


def test_file_can_select_class_that_it_imports(tmp_path):
    target = pin_game(tmp_path, {"main.py": "from stones import Stones"} | SOURCES)
    assert user_code.resolve_target(target).max_moves == 7


def test_run_stores_imported_modules_and_resumes(stones_run, tmp_path):
    stored_names = {name for name in stones_run.list_files() if name.startswith("code/")}
    assert stored_names == {f"code/{name}" for name in (*SOURCES, "stones.py.manifest")}
    run_path = shutil.copytree(stones_run.path, tmp_path / "run")
    assert resume_training(run_path, "stop.steps=600").counters.steps >= 600


def test_checkpoint_carries_modules_to_match_processes_once_trusted(
    stones_run, tmp_path, monkeypatch
):
    checkpoint = shutil.copy(stones_run.list_checkpoint_paths().popitem()[1], tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    with pytest.raises(RandoriError, match=r"stones\.py and any files.*--trust-code"):
        randori.load(checkpoint)
    options = "--games", 4, "--processes", 2, "--simulations", 4, "--trust-code", "--json"
    result = run_cli_subprocess("match", checkpoint, "random", *options)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert summary["wins"] + summary["losses"] == 4


def test_edited_module_of_a_run_is_rejected(stones_run, tmp_path):
    run_path = shutil.copytree(stones_run.path, tmp_path / "run")
    (run_path / "code/sizes.py").write_text("open('executed', 'w')")
    shutil.rmtree(run_path / "checkpoints")  # They hold the original too.
    result = run_cli_subprocess("resume", run_path, cwd=tmp_path)
    assert_one_line_error(result, "sizes.py", "edited")
    assert not (tmp_path / "executed").exists()


def test_manifest_cannot_name_file_outside_its_directory():
    digest = user_code._compute_digest("")
    manifest = json.dumps({"digests": {"a.py": digest, "../b.py": digest}, "local_names": []})
    user_code.register_sources({"a.py": "", "a.py.manifest": manifest})
    with pytest.raises(RandoriError, match="invalid file names"):
        user_code.get_pinned_sources([f"a.py@{user_code._compute_digest(manifest)}:A"])


def test_job_directory_receives_imported_modules(tmp_path):
    expected_target = pin_game(tmp_path / "source", SOURCES)
    values = copy_job_files({"env": str(tmp_path / "source/stones.py")}, tmp_path / "job")
    assert user_code.pin_target(str(tmp_path / "job" / values["env"]), Game) == expected_target


def test_job_directory_receives_pettingzoo_module(tmp_path, monkeypatch):
    (tmp_path / "card_table.py").write_text("env = None\n")
    monkeypatch.chdir(tmp_path)
    values = copy_job_files({"env": "pettingzoo:card_table"}, tmp_path / "job")
    assert values["env"] == "pettingzoo:card_table"
    assert (tmp_path / "job/card_table.py").read_text() == "env = None\n"


def test_class_in_script_is_stored_with_imported_modules(tmp_path):
    script = f"""{GAME_SOURCE.replace("import pile.moves", "from pile import moves")}
from randori.core.class_source import get_file_target
print(get_file_target(Stones))
""".replace("pile.moves.", "moves.")
    path = write_files(tmp_path / "source", SOURCES | {"stones.py": script})
    file_target = subprocess.check_output([sys.executable, path], text=True).strip()
    shutil.rmtree(path.parent)
    target = user_code.pin_target(file_target, Game)
    assert user_code.get_pinned_sources([target]).keys() == {*SOURCES, "stones.py.manifest"}


def test_traceback_names_original_files(tmp_path):
    path = write_files(tmp_path, SOURCES | {"sizes.py": "\nSTONES = 1 // 0"})
    result = run_cli_subprocess("check-game", path)
    assert f'"{tmp_path}/sizes.py", line 2' in result.stderr
    assert "randori/code" not in result.stderr
