"""Selecting the game of a match from its players' settings."""

import json

import pytest

from randori.arena.game_selection import adapt_game, describe_game, select_game
from randori.conf import compose
from randori.core.errors import RandoriError
from tests.cli_runner import run_cli_in_process
from tests.helpers import run_training
from tests.toy_games import RACE_SOURCE


@pytest.fixture
def make_section(tmp_path):
    def write_section(source=RACE_SOURCE, **settings):
        (tmp_path / "race.py").write_text(source)
        return compose.compose_env_section(str(tmp_path / "race.py"), {}) | settings

    return write_section


def test_different_settings_are_rejected_unless_the_game_is_named(make_section):
    sections = {"a": make_section(), "b": make_section(target=10)}
    with pytest.raises(RandoriError, match=r"a was .* env\.target=9 and b .* env\.target=10"):
        select_game(sections, None, {})
    for game in (
        select_game(sections, make_section(target=11), {}),
        select_game(sections, None, {"target": 11}),
    ):
        assert describe_game(game) == "Race (target=11, max_moves=12, width=16)"
        assert adapt_game("b", sections["b"], game).target == 11


def test_explicit_default_equals_omitted_setting(make_section):
    assert select_game({"a": make_section(), "b": make_section(target=9)}, None, {}).target == 9


def test_go_players_may_differ_in_planes_but_not_in_komi():
    section = compose.compose_env_section("go9", {})
    other_planes = section | {"planes": "history", "komi": 7.0, "komi_spread": 0.0}
    game = select_game({"a": section, "b": other_planes}, None, {})
    assert adapt_game("b", other_planes, game).observation_shape != game.observation_shape
    with pytest.raises(RandoriError, match=r"env\.komi=7\.0 and b with env\.komi=5\.5"):
        select_game({"a": section, "b": section | {"komi": 5.5}}, None, {})


def test_connect_four_players_may_differ_in_planes():
    section = compose.compose_env_section("connect4", {})
    other_planes = section | {"planes": "lines"}
    game = select_game({"a": section, "b": other_planes}, None, {})
    assert adapt_game("b", other_planes, game).observation_shape != game.observation_shape


def test_setting_that_changes_the_network_shape_is_rejected(make_section):
    section = make_section()
    game = select_game({"a": section}, None, {"width": 20})
    with pytest.raises(RandoriError, match=r"a cannot play Race \(.*width=20\)"):
        adapt_game("a", section, game)


@pytest.mark.parametrize(
    ("old", "new", "difference"),
    [
        ("TOTAL = HEADER", "TOTAL = HEADER + 1  # Another state layout.", None),
        (">= self.target", "> self.target", "results"),
        ("return 2", "return 1 + int(state[PLY] < 3)", "legal moves at ply 3"),
        ("]] = 1", "]] = 2", "observations at ply 0"),
    ],
)
def test_different_source_is_compared_on_sampled_games(make_section, old, new, difference):
    game = select_game({}, make_section(), {})
    edited_section = make_section(RACE_SOURCE.replace(old, new))
    if difference is None:
        assert adapt_game("b", edited_section, game) is game
    else:
        with pytest.raises(RandoriError, match=f"another version of Race .* {difference}"):
            adapt_game("b", edited_section, game)


def test_runs_whose_source_differs_by_a_comment_play_a_match(tmp_path, capsys):
    for name in ("a", "b"):
        (tmp_path / "race.py").write_text(f"{RACE_SOURCE}\n# Revision {name}.\n")
        overrides = "stop.steps=50", "evaluation.episodes=2", "evaluation.opponent_simulations=2"
        run_training(tmp_path / name, f"env={tmp_path / 'race.py'}", *overrides)
    arguments = tmp_path / "a", tmp_path / "b", "--games", 4, "--simulations", 2, "--json"
    assert run_cli_in_process("match", *arguments) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["wins"] + summary["losses"] == 4
    assert summary["settings"] == {"target": 9, "max_moves": 12, "width": 16}


def test_openspiel_game_that_fails_to_load_is_rejected():
    pytest.importorskip("pyspiel")
    with pytest.raises(RandoriError, match="openspiel:nfg_game cannot be loaded"):
        select_game({}, compose.compose_env_section("openspiel:nfg_game", {}), {})
