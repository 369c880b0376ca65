"""Networks that encode each part of an observation separately: images by convolutions."""

import contextlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from randori.core.errors import RandoriError
from randori.core.user_code import wrap_user_errors
from randori.envs.observation_parts import MIN_FRAME_SIDE, ObservationPart
from randori.networks.mlp import build_hidden_layers, initialise_layer
from randori.networks.shapes import EncoderNetwork, Encoders
from randori.networks.torch_tools import enable_mixed_precision

# Each row is a layer: its channels as a multiple of `network.channels`, its kernel and its stride.
FRAME_CONVOLUTIONS = (1, 8, 4), (2, 4, 2), (2, 3, 1)  # Mnih et al. (2015), with 32 channels.
MIN_STRIDED_SIDE = 16
STRIDED_CONVOLUTIONS = (1, 3, 1), (2, 4, 2)
GRID_CONVOLUTIONS = ((1, 3, 1),)  # Young and Tian (2019), with 16 channels.


class PartSplitter(nn.Module):
    """A layer that turns flattened observations into a tensor for each part, by name."""

    def __init__(self, parts: Sequence[ObservationPart]) -> None:
        super().__init__()
        self._parts = parts

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        tensors = {}
        for part in self._parts:
            tensor = features[:, part.columns]
            if layout := part.image_layout:
                tensor = tensor.unflatten(1, layout).permute(0, 1, 4, 2, 3).flatten(1, 2)
            tensors[part.name] = tensor
        return tensors


class ImageEncoder(nn.Module):
    """Convolutions that suit the size of the image, followed by one dense layer."""

    def __init__(self, shape: tuple[int, ...], base_channels: int, unit_count: int) -> None:
        super().__init__()
        input_channels, *sides = shape
        convolutions: Sequence[tuple[int, int, int]] = GRID_CONVOLUTIONS
        if min(sides) >= MIN_FRAME_SIDE:
            convolutions = FRAME_CONVOLUTIONS
        elif min(sides) >= MIN_STRIDED_SIDE:
            convolutions = STRIDED_CONVOLUTIONS
        self.convolutions = nn.Sequential()
        for multiple, kernel_size, stride in convolutions:
            layer = nn.Conv2d(input_channels, multiple * base_channels, kernel_size, stride)
            self.convolutions.extend([initialise_layer(layer), nn.ReLU()])
            input_channels = layer.out_channels
        feature_size = self.convolutions(torch.zeros(1, *shape)).numel()
        self.dense = build_hidden_layers(feature_size, 1, unit_count, "relu")

    def forward(self, images: Tensor) -> Tensor:
        # The exported graph, which is traced in evaluation mode, remains in float32.
        with enable_mixed_precision(images.device) if self.training else contextlib.nullcontext():
            maps = self.convolutions(images.contiguous(memory_format=torch.channels_last))
            features: Tensor = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        return features.float()


class PartEncoders(nn.Module):
    """An encoder for each part, and hidden layers over their concatenated features."""

    def __init__(self, config: Encoders, shapes: dict[str, tuple[int, ...]]) -> None:
        super().__init__()
        self.encoders = nn.ModuleList()
        feature_size = 0
        for shape in shapes.values():
            if len(shape) > 1:
                self.encoders.append(ImageEncoder(shape, config.channels, config.image_units))
                feature_size += config.image_units
            else:
                self.encoders.append(
                    build_hidden_layers(shape[0], 1, config.units, config.activation)
                )
                feature_size += config.units
        self.hidden = build_hidden_layers(
            feature_size, config.layers, config.units, config.activation
        )

    def forward(self, tensors: dict[str, Tensor]) -> Tensor:
        pairs = zip(self.encoders, tensors.values(), strict=True)
        features: Tensor = self.hidden(torch.cat([encode(tensor) for encode, tensor in pairs], 1))
        return features


def build_encoder_module(
    config: EncoderNetwork, parts: Sequence[ObservationPart], output_size: int, output_gain: float
) -> nn.Sequential:
    """Builds the encoder of `config`, with the layers that go before and after it."""
    splitter = PartSplitter(parts)
    sample_tensors = splitter(torch.zeros(2, parts[-1].columns.stop))
    shapes = {name: tuple(tensor.shape[1:]) for name, tensor in sample_tensors.items()}
    class_name = type(config).__name__
    with wrap_user_errors(class_name), torch.no_grad():
        encoder = config.build_encoder(shapes)
        features = encoder.eval()(sample_tensors)
    if not (isinstance(features, Tensor) and features.dim() == 2 and len(features) == 2):
        raise RandoriError(f"the encoder of {class_name} must return one tensor [n, features]")
    output_layer = initialise_layer(nn.Linear(features.shape[1], output_size), output_gain)
    return nn.Sequential(splitter, encoder.train(), output_layer)
