"""Runs the commands and the Python code in the Markdown files, with small budgets.

An `sh` block holds commands. A `console` block holds one command and its exact output. A `python`
block is executed, unless its first line names a file, to which it is then appended.
"""

import importlib.util
import json
import os
import re
import shlex
import subprocess
import sys
import tarfile
import urllib.request
from functools import partial
from pathlib import Path

import pytest

import randori
from randori.cli.parser import build_parser
from tests.cli_runner import run_cli_in_process
from tests.helpers import REPOSITORY
from tests.markdown_pages import PAGE_NAMES, list_code_blocks, list_code_spans

# Their commands need a cluster, a GPU or a data set, so they are validated but not run.
VALIDATED_ONLY_PAGES = ("docs/alphago.md", "docs/cluster.md", "docs/gpu.md", "docs/performance.md")
EXTERNAL_PROGRAMS = ("docker", "export", "pip", "ray", "source")
# These create the runs that a page assumes.
SETUP_COMMANDS = {
    "docs/gymnasium.md": "randori train env=Taxi-v4 run_dir=runs/taxi",
    "docs/players.md": "randori train env=connect4 run_dir=RUN",
    "docs/runs.md": "randori train env=tictactoe run_dir=RUN",
}

STEPS_PER_COMMAND = 600
TRAINING_OVERRIDES = ["runtime=inline", "evaluation.episodes=2"]
SELF_PLAY_OVERRIDES = [
    "algorithm.search.simulations=4",
    "algorithm.play.games=8",
    "algorithm.play.record_steps=64",
    "evaluation.simulations=2",
    "evaluation.opponent_simulations=2",
]
EXTRA_ARGUMENTS = {
    "check-game": ["--games", "10"],
    "match": ["--games", "2", "--simulations", "8"],
    "play": ["--port", "0", "--no-browser"],
    "report": ["--games", "2"],
}

MY_MODULE_SOURCE = """
import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv

gymnasium.register("MyEnv-v0", lambda size: FrozenLakeEnv(map_name=f"{size}x{size}"))
"""


def split_commands(block):
    """Return each command of a shell block as a list of words."""
    lines = block.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def parse_arguments(arguments):
    """Return the overrides among a command's `arguments`. An invalid argument exits."""
    options, remainder = build_parser().parse_known_args(arguments)
    assert all("=" in word and "overrides" in options for word in remainder), arguments
    return [*getattr(options, "overrides", []), *remainder]


def get_process_environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def check_web_server(arguments):
    options = {"env": get_process_environment(), "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["randori", *arguments], **options) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            with urllib.request.urlopen(url) as response:
                assert b"Randori" in response.read()
        finally:
            server.terminate()


def check_console_block(block):
    command, _, expected_output = block.removeprefix("$ ").partition("\n")
    result = subprocess.run(
        command, shell=True, env=get_process_environment(), capture_output=True, text=True
    )
    assert result.stdout + result.stderr == expected_output


def run_python_block(block):
    if file_name := re.match(r"# (\w+\.py)", block):
        with Path(file_name[1]).open("a", encoding="utf-8") as file:
            file.write(block)
    else:
        exec(block, {})


class CommandRunner:
    """Validates and runs one page's shell commands, in the current directory."""

    def __init__(self, capsys):
        self._capsys = capsys
        self._resumed_step_total = STEPS_PER_COMMAND

    def run_command(self, words, validate_only=False):
        if "randori" not in words:
            self._validate_other_program(words)
            return
        prefix = words[: words.index("randori")]  # `echo TEXT |`, or environment variables.
        arguments = words[len(prefix) + 1 :]
        output_path = None
        if ">" in arguments:
            *arguments, _, output_path = arguments
        overrides = parse_arguments(arguments)
        config_dict = None
        if arguments[0] in ("train", "submit") and "--resume" not in arguments:
            config_dict = self._compose_config(overrides, is_sweep="-m" in arguments)
        if validate_only or any(word.startswith("gtp:") for word in arguments):
            return
        arguments = self._reduce_budget(arguments, config_dict)
        if "--web" in arguments:
            check_web_server(arguments)
            return
        if prefix or arguments[0] == "play":
            stdin = " ".join(prefix[1:-1]) if prefix else "hint\nquit"
            output = subprocess.check_output(
                ["randori", *arguments], input=stdin, env=get_process_environment(), text=True
            )
        else:
            output = self._run_in_process(arguments)
        assert output, words
        if output_path:
            Path(output_path).write_text(output, encoding="utf-8")

    def _run_in_process(self, arguments):
        self._capsys.readouterr()
        assert run_cli_in_process(*arguments) == 0, arguments
        return self._capsys.readouterr().out

    def _compose_config(self, overrides, is_sweep):
        """Return the config that `overrides` give, or that of the first run of a sweep."""
        flags = ["--cfg", "--json", *(["-m"] if is_sweep else [])]
        return json.loads(self._run_in_process(["train", *flags, *overrides]).splitlines()[0])

    def _reduce_budget(self, arguments, config_dict):
        if arguments[0] == "resume":
            self._resumed_step_total *= 3  # It must exceed the steps that the run already has.
            overrides = [f"stop.steps={self._resumed_step_total}"]
        elif arguments[0] == "train" and "--cfg" not in arguments:
            overrides = [f"stop.steps={STEPS_PER_COMMAND}", *TRAINING_OVERRIDES]
            if "play" in config_dict["algorithm"]:
                overrides += SELF_PLAY_OVERRIDES
        else:
            return [*arguments, *EXTRA_ARGUMENTS.get(arguments[0], [])]
        replaced_keys = {"stop.minutes", *(override.partition("=")[0] for override in overrides)}
        retained = [word for word in arguments if word.partition("=")[0] not in replaced_keys]
        return [*retained, *overrides]

    def _validate_other_program(self, words):
        match words:
            case ["make", target, *_]:
                assert f"\n{target}:" in (REPOSITORY / "Makefile").read_text(), words
            case ["python", "-m", module_name, *_]:
                assert importlib.util.find_spec(module_name), words
            case _:
                assert words[0] in EXTERNAL_PROGRAMS, words


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """A current directory with the files that the pages' commands name."""
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    (tmp_path / "my_module.py").write_text(MY_MODULE_SOURCE)
    (tmp_path / "games").mkdir()
    (tmp_path / "games/game.sgf").write_text("(;SZ[9]KM[7]RE[B+R];B[ee];W[cc])")
    with tarfile.open(tmp_path / "kgs.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "games", "games")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # Randori adds the current directory to it.


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize(
    "page_name", [name for name in PAGE_NAMES if list_code_blocks(REPOSITORY / name)]
)
def test_code_blocks_run(page_name, capsys, monkeypatch):
    monkeypatch.setattr(randori, "train", partial(randori.train, runtime="inline"))
    runner = CommandRunner(capsys)
    for words in split_commands(SETUP_COMMANDS.get(page_name, "")):
        runner.run_command(words)
    for language, block in list_code_blocks(REPOSITORY / page_name):
        if language == "sh":
            for words in split_commands(block):
                runner.run_command(words, validate_only=page_name in VALIDATED_ONLY_PAGES)
        elif language == "console":
            check_console_block(block)
        elif language == "python":
            run_python_block(block)
        else:
            assert language in ("", "text"), f"no test runs a {language} block"


def test_commands_in_prose_have_valid_arguments():
    spans = [span for name in PAGE_NAMES for span in list_code_spans(REPOSITORY / name)]
    commands = [shlex.split(span) for span in spans if re.match(r"randori \S+ \S", span)]
    assert commands
    for _, *arguments in commands:
        parse_arguments([word for word in arguments if "…" not in word])


@pytest.mark.skipif(not (REPOSITORY / ".venv/installed").exists(), reason="needs make setup")
def test_make_train_saves_a_run(tmp_path):
    overrides = shlex.join([*TRAINING_OVERRIDES, "stop.steps=2000", f"run_dir={tmp_path}"])
    command = ["make", "--old-file=.venv/installed", "train", f"ARGS={overrides}"]
    assert "Saved in" in subprocess.check_output(command, cwd=REPOSITORY, text=True)


def test_help_imports_no_heavy_library():
    script = (
        "import sys, randori.cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    )
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "ray", "torch", "hydra"} & set(module_names)
