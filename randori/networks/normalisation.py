"""Layers that scale a network's inputs and outputs by running statistics."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn

from randori.envs.observation_parts import ImageLayout, ObservationPart


class RunningMoments(nn.Module):
    """The running mean and variance of its inputs, as buffers that are saved with the weights."""

    count: Tensor  # int64 []
    mean: Tensor  # [size]
    variance: Tensor  # [size]

    def __init__(self, size: int, dtype: DTypeLike = np.float32) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.from_numpy(np.zeros(size, dtype)))
        self.register_buffer("variance", torch.ones_like(self.mean))

    def update_moments(self, batch: Tensor) -> None:
        """Merges the moments of `batch` [n, size] into the running ones."""
        batch = batch.to(self.mean.dtype)
        self.count += len(batch)
        batch_fraction = len(batch) / int(self.count)
        batch_mean = batch.mean(0)
        batch_variance = (batch - batch_mean).square().mean(0)
        mean_shift = batch_mean - self.mean
        self.variance.lerp_(batch_variance, batch_fraction)
        self.variance.add_(mean_shift.square(), alpha=batch_fraction * (1 - batch_fraction))
        self.mean.lerp_(batch_mean, batch_fraction)


class ObservationNormaliser(RunningMoments):
    """An input layer that scales each Box to zero mean and unit variance, and clips it.

    It computes in `dtype`, and returns float32. With `pools_images`, all pixels of an image's
    channel share their moments, so that a convolution sees the same values at every position.
    """

    def __init__(
        self, parts: Sequence[ObservationPart], dtype: DTypeLike, pools_images: bool
    ) -> None:
        super().__init__(parts[-1].columns.stop, dtype)
        self._parts = parts
        self._pools_images = pools_images

    def update_moments(self, batch: Tensor) -> None:
        super().update_moments(batch)
        for part in self._parts:
            if not part.is_box:  # It consists of zeros and ones.
                self.mean[part.columns] = 0
                self.variance[part.columns] = 1
            elif part.image_layout and self._pools_images:
                self._pool_moments(part.columns, part.image_layout)

    def _pool_moments(self, columns: slice, layout: ImageLayout) -> None:
        means = self.mean[columns].view(layout)
        variances = self.variance[columns].view(layout)
        channel_means = means.mean((1, 2), keepdim=True)
        variances[:] = (variances + (means - channel_means).square()).mean((1, 2), keepdim=True)
        means[:] = channel_means

    def forward(self, observations: Tensor) -> Tensor:
        features = (observations - self.mean) / (self.variance + 1e-8).sqrt()
        return features.clamp(-10, 10).float()


class ReturnScaler(RunningMoments):
    """An output layer that multiplies by the root mean square of the returns.

    One learning rate then suits any scale of rewards.
    """

    def compute_scale(self) -> Tensor:
        return (self.variance + self.mean.square() + 1e-8).sqrt()

    def forward(self, values: Tensor) -> Tensor:
        return values * self.compute_scale()
