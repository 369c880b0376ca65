import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import randori
from randori.core.jit import compute_fingerprint, create_numba_ref, sample_integer, sample_uint64
from randori.games.tictactoe import TicTacToe


@pytest.mark.parametrize(
    "statement",
    [
        "from randori.games.middle import thing",
        "from randori.games import middle as other",
        "from randori.games import (\n    other,\n    middle,\n)",
        "import randori.games.middle",
        "from randori.games import thing",
        "from randori import games",
        "from randori.relative import thing",
    ],
)
def test_fingerprint_depends_on_imported_sources_only(statement, tmp_path):
    def fingerprint_package(root, callee_source="thing = 1", unrelated_source=""):
        sources = {
            "caller.py": statement,
            "games/__init__.py": "from randori.games.middle import thing",
            "games/middle.py": "from randori.games.callee import thing",
            "games/callee.py": f"from randori.games import cyclic\n{callee_source}",
            "games/unrelated.py": unrelated_source,
            "relative/__init__.py": "from ..games.callee import thing",
        }
        for name, text in sources.items():
            path = root / "randori" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return compute_fingerprint(root / "randori/caller.py", root)

    original = fingerprint_package(tmp_path / "a")
    assert fingerprint_package(tmp_path / "b", callee_source="thing = 2") != original
    assert fingerprint_package(tmp_path / "c", unrelated_source="thing = 2") == original


def test_default_source_root_is_the_directory_that_contains_the_package(tmp_path):
    source = Path(inspect.getfile(TicTacToe))
    assert compute_fingerprint(source) == compute_fingerprint(
        source, Path(randori.__file__).parent.parent
    )
    assert compute_fingerprint(source) != compute_fingerprint(source, tmp_path)


def test_fingerprint_changes_when_module_moves(tmp_path):
    paths = [tmp_path / "randori" / package / "kernels.py" for package in ("old", "new")]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.write_text("thing = 1")
    assert compute_fingerprint(paths[0], tmp_path) != compute_fingerprint(paths[1], tmp_path)


REFERENCE_SCRIPT = """
from typing import NamedTuple

from {module} import {create_ref}


class {class_name}(NamedTuple):
    count: int


{create_ref}({class_name}(1))
"""


def test_cached_reference_constructor_survives_rename_of_wrapped_class(tmp_path):
    python_path = os.pathsep.join([str(tmp_path), str(Path(randori.__file__).parent.parent)])
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": python_path}
    for class_name in ("Original", "RenamedClass"):
        source = REFERENCE_SCRIPT.format(
            module=create_numba_ref.__module__,
            create_ref=create_numba_ref.__name__,
            class_name=class_name,
        )
        (tmp_path / "records.py").write_text(source)
        subprocess.run([sys.executable, "-B", "-c", "import records"], env=environment, check=True)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2


def test_generator_matches_splitmix64_and_integers_are_uniform():
    rng_state = np.zeros(1, np.uint64)
    assert sample_uint64(rng_state) == 0xE220A8397B1DCDAF
    counts = np.bincount([sample_integer(rng_state, 3) for _ in range(9000)])
    assert counts == pytest.approx([3000] * 3, abs=150)
