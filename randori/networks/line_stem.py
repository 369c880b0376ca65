"""A first layer that learns patterns along the board's lines, and the balance of its planes."""

import torch
from torch import Tensor, nn

DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)  # Steps in rows and columns.
PATTERN_COUNT = 16
PATTERN_GAIN = 5.0  # On the pattern weights, so that they learn this many times as fast.
MAX_PATTERN_LOGIT = 8.0  # The sum of eight exponentials then fits into float16.
BALANCE_FEATURE_COUNT = 4
BALANCE_EPSILON = 0.1  # Added to the variance of a difference of counts, which may be constant.


def list_line_cells(height: int, width: int, radius: int) -> Tensor:
    """Returns the cell indices of the lines through each cell, [2 radius + 1, directions, H * W].

    A position beyond the edge has the index H * W.
    """
    steps = torch.arange(-radius, radius + 1)[:, None, None] * torch.tensor(DIRECTIONS)
    centres = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    rows, columns = (steps[:, :, None] + centres).unbind(-1)
    is_on_board = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return torch.where(is_on_board, rows * width + columns, height * width)


class LinePatterns(nn.Module):
    """Matches each pattern at each cell in eight directions, which share their weights.

    A match is the exponential of a weighted sum, and so a product with one factor for each cell of
    the line. That expresses "all of these cells" in one layer.
    """

    line_cells: Tensor  # int64 [line length * directions * H * W]

    def __init__(self, observation_shape: tuple[int, int, int], radius: int) -> None:
        super().__init__()
        plane_count, height, width = observation_shape
        self._board_shape = height, width
        self._input_size = plane_count * (2 * radius + 1)
        line_cells = list_line_cells(height, width, radius).flatten()
        self.register_buffer("line_cells", line_cells, persistent=False)
        bound = self._input_size**-0.5 / PATTERN_GAIN
        weight = torch.empty(PATTERN_COUNT, plane_count, 2 * radius + 1).uniform_(-bound, bound)
        self.weight = nn.Parameter(weight)

    def forward(self, planes: Tensor) -> Tensor:
        """From [n, planes, H, W] to the sum over the directions, [n, patterns, H, W]."""
        # With the batch as the last dimension, every operation works on long contiguous rows.
        cells = nn.functional.pad(planes.flatten(2), (0, 1)).permute(1, 2, 0).contiguous()
        lines = cells.index_select(1, self.line_cells).view(self._input_size, -1)
        weight = torch.stack([self.weight, self.weight.flip(2)], dim=1).view(-1, self._input_size)
        logits = ((PATTERN_GAIN * weight) @ lines).view(PATTERN_COUNT, 2 * len(DIRECTIONS), -1)
        sums = logits.clamp(max=MAX_PATTERN_LOGIT).exp_().sum(1)
        return sums.view(PATTERN_COUNT, *self._board_shape, -1).permute(3, 0, 1, 2)


class PlaneBalance(nn.Module):
    """Features of the differences between the planes' sums, such as material or the side to move.

    Each difference is standardised, since it may be small beside the sums themselves.
    """

    def __init__(self, plane_count: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(plane_count**2, eps=BALANCE_EPSILON, affine=False)
        self.linear = nn.Linear(plane_count**2, BALANCE_FEATURE_COUNT, bias=False)

    def forward(self, planes: Tensor) -> Tensor:
        """From [n, planes, H, W] to [n, features]."""
        sums = planes.sum((2, 3))
        differences = sums[:, :, None] - sums[:, None]
        features: Tensor = self.linear(self.norm(differences.flatten(1)))
        return features


class LineStem(nn.Module):
    """Maps each cell's planes, its line patterns and the planes' balance to `channels` features."""

    def __init__(self, observation_shape: tuple[int, int, int], radius: int, channels: int) -> None:
        super().__init__()
        plane_count = observation_shape[0]
        self._board_shape = observation_shape[1:]
        self.patterns = LinePatterns(observation_shape, radius)
        self.pattern_norm = nn.BatchNorm2d(PATTERN_COUNT)
        self.balance = PlaneBalance(plane_count)
        feature_count = plane_count + PATTERN_COUNT + BALANCE_FEATURE_COUNT
        # It is not a convolution, because int8 cannot represent the range of the patterns.
        self.linear = nn.Linear(feature_count, channels, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, planes: Tensor) -> Tensor:
        patterns = self.pattern_norm(self.patterns(planes).contiguous())
        balance = self.balance(planes)[:, :, None, None].expand(-1, -1, *self._board_shape)
        inputs = torch.cat([planes, patterns, balance], dim=1).permute(0, 2, 3, 1)
        features: Tensor = self.norm(self.linear(inputs).permute(0, 3, 1, 2))
        return features
