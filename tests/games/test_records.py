"""Reading and writing SGF, and loading a corpus from files and archives."""

import csv
import gzip
import io
import json
import os
import tarfile
import zipfile
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from randori.core.errors import RandoriError
from randori.games.go.game import Go
from randori.games.go.sgf.corpus import load_corpus, read_games
from randori.games.go.sgf.game_record import parse_sgf, serialize_sgf
from randori.games.go.sgf.properties import parse_komi, parse_result
from randori.games.rules import MOVER
from tests.helpers import assert_one_line_error, require_data_file, run_cli_subprocess

GAME_TEXT = "(;GM[1]SZ[5]KM[7]RE[B+R];B[aa];W[bc];B[ee])"
GAME_MOVES = [(0, 20), (1, 11), (0, 4)]


def parse_single_game(text, encoding="utf-8"):
    (record,) = parse_sgf(text.encode(encoding))
    return record


def test_real_files_have_their_known_move_counts():
    directory = require_data_file("sgf")
    move_counts = {}
    for name, record in read_games([directory]):
        move_counts.setdefault(name.rpartition("/")[2], []).append(str(record.move_count))
    with (directory / "expected.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert move_counts == {row["file"]: row["main_line_moves_per_game"].split(",") for row in rows}


def test_public_archives_load():
    errors = Counter(
        record.error
        for _, record in read_games([require_data_file("go9"), require_data_file("go19")])
    )
    assert errors == {None: 11_491, "no moves": 4}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GAME_TEXT, "utf-8-sig"),
        (GAME_TEXT, "utf-16"),
        (GAME_TEXT.replace(";", "\r\n;"), "ascii"),
        (GAME_TEXT.replace("(;", "junk ("), "ascii"),
        (GAME_TEXT.replace("GM[1]", "CA[Shift_JIS]C[表ゾ]"), "shift_jis"),  # Ends in \ and ].
        (GAME_TEXT.replace("GM[1]", "C[功]CA[Big5]"), "big5"),
        (GAME_TEXT.replace("GM[1]", "EV[予定表]PW[機能]"), "shift_jis"),
        (GAME_TEXT.replace("KM[7]", "KM[7]C[ゾ]"), "shift_jis"),
        (GAME_TEXT.replace("RE[B+R]", "RE[白方认输，黑胜]PB[柯洁]"), "gbk"),
        (GAME_TEXT.replace("RE[B+R]", "RE[黒中押し勝ち]"), "shift_jis"),
        (GAME_TEXT.replace("RE[B+R]", "RE[흑 불계승]CA[EUC-KR]"), "euc_kr"),
        (GAME_TEXT.replace("RE[B+R]", "RE[B+R]PB[José]"), "latin-1"),
        (GAME_TEXT.replace("GM[1]", "CA[nonsense]C[é]"), "latin-1"),
        (GAME_TEXT.replace("GM[1]", r"C[a \] (;SZ[9\] b]"), "ascii"),
        ("(;SiZe[5]KoMi[7]REsult[B+R];Black[aa];White[bc];Black[ee])", "ascii"),
        ("(;SZ[5:5]KM[7,0]RE[B+R](;B[aa](;W[bc];B[ee])(;W[dd]))(;B[cc]))", "ascii"),
    ],
)
def test_encoding_and_syntax_variants_parse_to_same_record(text, encoding):
    record = parse_single_game(text, encoding)
    assert record == parse_single_game(GAME_TEXT) and (record.size, record.komi, record.moves) == (
        5,
        7,
        GAME_MOVES,
    )


def test_setup_stones_passes_and_moves_out_of_turn_round_trip():
    record = parse_single_game("(;SZ[5]AB[aa:bb];AW[ee]AE[aa];W[tt];W[cc];B[])")
    assert record.setup == [(0, 15), (0, 16), (0, 21), (1, 4)]
    assert record.moves == [(1, 25), (1, 12), (0, 25)]
    assert parse_single_game(serialize_sgf(record, "a]", "b\\", None).decode()) == record
    minimal_record = parse_single_game("(;B[aa])")
    assert (minimal_record.size, minimal_record.komi, minimal_record.result.winner) == (
        19,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("text", "komi"),
    [("375", 7.5), ("325", 6.5), ("650", 6.5), ("3.75", 7.5), ("0.500000", 0.5), ("-99.50", -99.5),
     ("0", 0), ("", None), ("nan", None), ("six", None), ("1e9", None)],
)  # fmt: skip
def test_parse_komi(text, komi):
    assert parse_komi(text) == komi


@pytest.mark.parametrize(
    ("texts", "winner", "is_on_board"),
    [
        ("B+R|b+resign|B+0.5|B+|B|Black wins by 2.5|White resigned", "B", True),
        ("257手完, 黒中押し勝ち|黑中盘胜", "B", True),
        ("W+3,5|Ｗ＋Ｒ|White won|Black lost|백 불계승", "W", True),
        ("W+T|W+Time|W+F|W+Forfeit|Black loses on time|白時間切れ勝ち", "W", False),
        ("黑方认输，白胜|黑贴3又3/4子，白胜1/4子|黑方认输|黑中盘负|白胜黑|白3目半勝ち", "W", True),
        ("B+?|White resigned, Black wins|黑胜2¾子|柯洁执黑中盘胜|黑+R", "B", True),
        ("黒時間切れ、白勝ち|黒時間切れ|黑超时负|흑 반칙패", "W", False),
        ("白方超时，黑胜|흑 기권승", "B", False),
        ("0|0.0|Draw|jigo|持碁", "draw", True),
        ("0-1|1-0|0:1|D. Smith won|Black won't play|Black wins?|B+R, White wins", None, False),
        ("黑胜，白胜|黑白胜负未分|黑未胜|白洪淅胜|黑贴3又3/4子", None, False),
        ("|?|Void|Both lost|Unfinished|0.5|? (Black may have won)|Was not finished", None, False),
    ],
)
def test_parse_result(texts, winner, is_on_board):
    for text in texts.split("|"):
        assert parse_result(text) == (winner, is_on_board), text


def test_invalid_game_is_reported_without_affecting_others(tmp_path):
    invalid_games = {
        "(;SZ[5];B[aa];W[b": "truncated or malformed",
        "(;SZ[5];B[aa];W[aa])": "an illegal move",
        "(;SZ[5];B[ff])": "a point off the board",
        "(;GM[2];B[aa])": "not a game of Go",
        "(;SZ[5];B[aa];AW[bb];W[cc])": "stones added or removed in mid-game",
    }
    (tmp_path / "ALL.SGF").write_text("".join(text + GAME_TEXT for text in invalid_games))
    (tmp_path / "empty.sgf").touch()
    errors = [record.error for _, record in read_games([tmp_path])]
    expected = []
    for error in invalid_games.values():
        expected += [error, None]
    assert errors == [*expected, "not SGF"]
    with pytest.raises(RandoriError, match=r"no usable game of go9.*another board size \(5x5\)"):
        load_corpus([str(tmp_path)], Go(9))


def test_nesting_is_limited_well_above_real_files():
    assert parse_single_game("(;SZ[19]" + "(;B[]" * 5000 + ")" * 5001).move_count == 5000
    assert "nested more than" in parse_single_game("(;" * 3_000_000).error


@given(st.text("();[]\\:BWASZ159aet ", max_size=60))
def test_parser_never_raises_on_arbitrary_text(text):
    assert list(parse_sgf(f"(;{text}".encode()))


def test_archives_are_read_without_extraction_and_corruption_is_reported(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("x/one.SGF", "__MACOSX/x/._one.SGF", "readme.txt"):
            archive.writestr(name, GAME_TEXT)
    with tarfile.open(tmp_path / "b.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("../two.sgf")
        member.size = len(GAME_TEXT)
        archive.addfile(member, io.BytesIO(GAME_TEXT.encode()))
    (tmp_path / "c.tgz").write_bytes((tmp_path / "b.tar.gz").read_bytes()[:60])
    lines = [
        json.loads(line)
        for line in run_cli_subprocess("records", tmp_path, "--json").stdout.splitlines()
    ]
    expected = {"size": 5, "komi": 7, "moves": 3, "winner": "B", "problem": None}
    assert lines[:2] == [
        {"file": f"{tmp_path}/{name}"} | expected
        for name in ("a.zip/x/one.SGF", "b.tar.gz/../two.sgf")
    ]
    assert len(lines) == 3 and "damaged archive" in lines[2]["problem"]
    assert_one_line_error(run_cli_subprocess("records", tmp_path / "c.tgz"), "no usable game")


@pytest.mark.parametrize(
    ("properties", "encoding"),
    [("PB[功]", "big5"), ("CA[ISO-8859-1]PB[表]", "shift_jis"), ("CA[Shift_JIS]PB[é]", "latin-1")],
)
def test_wrong_encoding_that_absorbs_a_move_is_reported(properties, encoding):
    record = parse_single_game(GAME_TEXT.replace("RE[B+R]", properties), encoding)
    assert "unrecognised encoding" in record.error


def make_zip(member_name, data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(member_name, data)
    return buffer.getvalue()


def test_every_source_in_a_directory_is_read_or_reported(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.sgf").write_text(GAME_TEXT)
    (root / "linked").symlink_to(tmp_path / "outside")
    (root / "loop").symlink_to(root)
    (root / "broken.sgf").symlink_to("missing")
    os.mkfifo(root / "fifo.sgf")
    (root / "b.sgf.gz").write_bytes(gzip.compress(GAME_TEXT.encode()))
    (root / "c.7z").write_bytes(b"7z")
    (root / "d.zip").write_bytes(make_zip("e.zip", make_zip("f.sgf", GAME_TEXT)))
    with tarfile.open(root / "g.tbz2", "w:bz2") as archive:
        for name in ("b.sgf.gz", "broken.sgf", "d.zip"):
            archive.add(root / name, name)
    (root / "h.zip").write_bytes(make_zip("g.tbz2", (root / "g.tbz2").read_bytes()))
    errors = {name.removeprefix(f"{root}/"): game.error for name, game in read_games([root])}
    assert errors == {
        "b.sgf.gz": None,
        "broken.sgf": "not a regular file",
        "c.7z": "an unsupported archive format; extract it first",
        "d.zip/e.zip/f.sgf": None,
        "fifo.sgf": "not a regular file",
        "g.tbz2/b.sgf.gz": None,
        "g.tbz2/broken.sgf": "not a regular file",
        "g.tbz2/d.zip/e.zip/f.sgf": None,
        "h.zip/g.tbz2/b.sgf.gz": None,
        "h.zip/g.tbz2/broken.sgf": "not a regular file",
        "h.zip/g.tbz2/d.zip/e.zip": "archives nested more than 3 deep",
        "linked/a.sgf": None,
    }


def test_size_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr("randori.games.go.sgf.sources.MAX_FILE_BYTES", 1 << 20)
    (tmp_path / "a.sgf.gz").write_bytes(gzip.compress(bytes(2 << 20)))
    assert [game.error for _, game in read_games([tmp_path])] == ["a file of more than 1 MB"]


def test_symmetric_games_are_duplicates_and_value_targets_need_known_komi(tmp_path):
    games = [
        "KM[7]RE[B+R];B[aa];W[bc];B[]",
        "KM[7]RE[B+R];B[ee];W[cd];B[]",  # The same game, rotated.
        "KM[7]RE[W+T];B[bb]",
        "KM[0.5]RE[W+1];B[cc]",
        "RE[W+1];B[ab]",
    ]
    (tmp_path / "a.sgf").write_text("".join(f"(;SZ[5]{game})" for game in games))
    for game, expected in ((Go(5), [-1, 1]), (Go(5, komi_spread=1), [-1, -1, 1])):
        corpus, skipped = load_corpus([str(tmp_path)], game)
        assert skipped == {"being a duplicate": 1} and corpus.held_out.sum() == 1
        positions = np.concatenate(
            [corpus.list_positions(game, held_out) for held_out in (False, True)]
        )
        states, actions, outcomes = corpus.build_examples(game, positions, np.arange(5))
        assert game.legal(states)[np.arange(5), actions].all() and states[:, MOVER].sum() == 1
        assert sorted(outcomes[~np.isnan(outcomes)]) == expected
