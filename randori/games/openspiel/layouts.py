"""Arranges the tensors that OpenSpiel provides flat, or with their channels last, as planes."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from randori.core.arrays import Array

Layout = Callable[[Array], Array]  # From a flat tensor to [planes, rows, columns].
Parameters = Mapping[str, Any]

_STAR_ROW_LENGTHS = 1, 2, 3, 4, 13, 12, 11, 10, 9, 10, 11, 12, 13, 4, 3, 2, 1
_NO_FEATURE = -1  # In an array of indices: a cell that is always 0.


def reshape_tensor(shape: Sequence[int]) -> Layout:
    """Take the last two dimensions of `shape` as the rows and columns, if it has two."""
    rows, columns = shape[-2:] if len(shape) > 1 else (1, 1)
    return lambda tensor: tensor.reshape(-1, rows, columns)


def _gather_features(board_indices: Array, scalar_indices: Sequence[int] | Array = ()) -> Layout:
    """Fill planes with the features at `board_indices`, and one with each of `scalar_indices`."""
    scalar_planes = [np.full((1, *board_indices.shape[1:]), index) for index in scalar_indices]
    indices = np.concatenate([board_indices, *scalar_planes])
    mask = (indices != _NO_FEATURE).astype(np.float32)
    return lambda tensor: tensor[indices] * mask


def _arrange_2048(size: int, parameters: Parameters) -> Layout:
    """One plane for the empty cells, and one for each tile from 2 to 32,768."""
    tiles = np.array([0, *(2**exponent for exponent in range(1, 16))], np.float32)[:, None, None]
    return lambda tensor: tensor.reshape(4, 4) == tiles


def _arrange_backgammon(size: int, parameters: Parameters) -> Layout:
    """The tensor stays flat. Its last two features, the dice, become one-hot."""
    scales = np.ones(size - 2, np.float32)
    scales[[193, 196]] = 1 / 15  # The counts of checkers that have been borne off.
    faces = np.eye(7, dtype=np.float32)[:, 1:]
    return lambda tensor: np.concatenate(
        (tensor[:-2] * scales, faces[int(tensor[-2])], faces[int(tensor[-1])])
    ).reshape(-1, 1, 1)


def _arrange_banqi(size: int, parameters: Parameters) -> Layout:
    return _gather_features(np.arange(size - 2).reshape(-1, 4, 8), [size - 2, size - 1])


def _arrange_chinese_checkers(size: int, parameters: Parameters) -> Layout:
    """The star lies in axial coordinates, so that a cell's six neighbours are in its 3x3 window."""
    cells = np.full((17, 17), _NO_FEATURE)
    cell_count = 0
    for row, length in enumerate(_STAR_ROW_LENGTHS):
        first_column = (13 - length + row) // 2 - 2
        cells[row, first_column : first_column + length] = cell_count + np.arange(length)
        cell_count += length
    offsets = cell_count * np.arange(size // cell_count)[:, None, None]
    indices = np.where(cells == _NO_FEATURE, _NO_FEATURE, cells + offsets)
    return _gather_features(indices, range(size - size % cell_count, size))


def _arrange_dots_and_boxes(size: int, parameters: Parameters) -> Layout:
    """The tensor is [owner, dot, part], where a part is a dot's two lines or its box."""
    rows = parameters["num_rows"] + 1
    columns = parameters["num_cols"] + 1
    indices = np.arange(size).reshape(3, rows, columns, 3).transpose(0, 3, 1, 2)
    return _gather_features(indices.reshape(-1, rows, columns))


def _arrange_gomoku(size: int, parameters: Parameters) -> Layout:
    return reshape_tensor([parameters["size"] if parameters["dims"] > 1 else 1, parameters["size"]])


def _arrange_houses(first_house: int, house_count: int) -> Array:
    """Return the indices [1, 2, house_count] of two rows of houses that are sown anticlockwise."""
    near_row = np.arange(house_count)
    return np.array([[2 * house_count - 1 + 2 * first_house - near_row, first_house + near_row]])


def _arrange_mancala(size: int, parameters: Parameters) -> Layout:
    """The houses, and then the two stores."""
    gather_features = _gather_features(_arrange_houses(1, 6), [0, 7])
    return lambda tensor: gather_features(tensor) / 8


def _arrange_oware(size: int, parameters: Parameters) -> Layout:
    """The houses, and then the two scores."""
    return _gather_features(_arrange_houses(0, size // 2 - 1), [size - 2, size - 1])


def _arrange_nim(size: int, parameters: Parameters) -> Layout:
    """Each row is a pile, with its size one-hot. The tensor's leading features are redundant."""
    pile_count = len(parameters["pile_sizes"].split(";"))
    return _gather_features(np.arange(3 + pile_count, size).reshape(1, pile_count, -1))


def _arrange_ultimate_tic_tac_toe(size: int, parameters: Parameters) -> Layout:
    """The marks by local board, then the board that must be played, and whether there is none."""
    marks = np.arange(243).reshape(3, 3, 3, 3, 3).transpose(0, 1, 3, 2, 4).reshape(3, 9, 9)
    forced_board = np.arange(244, 253).reshape(1, 3, 3).repeat(3, axis=1).repeat(3, axis=2)
    return _gather_features(np.concatenate([marks, forced_board]), [253])


_LAYOUT_BUILDERS: dict[str, Callable[[int, Parameters], Layout]] = {
    "2048": _arrange_2048,
    "backgammon": _arrange_backgammon,
    "banqi": _arrange_banqi,
    "chinese_checkers": _arrange_chinese_checkers,
    "dots_and_boxes": _arrange_dots_and_boxes,
    "einstein_wurfelt_nicht": lambda size, parameters: reshape_tensor([5, 5]),
    "gomoku": _arrange_gomoku,
    "mancala": _arrange_mancala,
    "nim": _arrange_nim,
    "oware": _arrange_oware,
    "phantom_ttt": lambda size, parameters: reshape_tensor([size]),
    "pig": lambda size, parameters: reshape_tensor([size]),
    "ultimate_tic_tac_toe": _arrange_ultimate_tic_tac_toe,
}


def select_layout(game: Any, shape: Sequence[int]) -> Layout:
    """Return the layout that gives a tensor of the `pyspiel.Game` the shape of its board."""
    build_layout = _LAYOUT_BUILDERS.get(game.get_type().short_name)
    if build_layout is None:
        return reshape_tensor(shape)
    return build_layout(math.prod(shape), game.get_parameters())
