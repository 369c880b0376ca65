"""The base class of the trainers of a board network, and the terms of their losses."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from randori.algorithms.base import Setup, Trainer
from randori.core.arrays import Array, Arrays, add_key_prefix, select_key_prefix
from randori.games.game import Game
from randori.inference.onnx_inference import GRAPH_KEY
from randori.networks import torch_tools
from randori.networks.onnx_export import export_search_graph
from randori.networks.optimiser import Optimiser
from randori.networks.shapes import BoardNetwork, OptimiserName


def compute_masked_log_softmax(logits: Tensor, masks: Tensor) -> Tensor:
    """Return log probabilities [n, actions], with probability 0 where `masks` is false."""
    return logits.masked_fill(~masks, -1e9).log_softmax(1)


def compute_mean_entropy(log_probabilities: Tensor) -> Tensor:
    """Return the mean entropy of the rows, as a metric: it has no gradient."""
    return -(log_probabilities.exp() * log_probabilities).sum(1).mean().detach()


def _list_float_tensors(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]


class BoardNetworkTrainer(Trainer):
    """A trainer that holds a board network, its optimiser, and a moving average of its weights.

    Workers and players receive the exponential moving average, which decays by `average_decay`.
    """

    def __init__(
        self,
        setup: Setup[Game, BoardNetwork],
        optimiser: OptimiserName,
        weight_decay: float,
        average_decay: float,
    ) -> None:
        game = setup.task
        self._device = torch_tools.configure_device(setup.hardware)
        self._average_decay = average_decay
        torch.manual_seed(setup.rng.integers(2**63))
        module = setup.network.build(game)
        self._onnx_graph = export_search_graph(setup.network, game)
        self.module = module.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._training_module: nn.Module = self.module
        self._average_module = copy.deepcopy(self.module)
        self._optimiser = Optimiser(self.module, optimiser, weight_decay)
        # These scalars are tensors, so that a captured CUDA graph reads their current values.
        self._learning_rate = torch.zeros((), device=self._device)
        self._average_weight = torch.zeros((), device=self._device)
        self._trained_tensors = _list_float_tensors(self.module)
        self._average_tensors = _list_float_tensors(self._average_module)

    def enable_data_parallel(self) -> None:
        """Average the gradients over the default process group, starting from rank 0's weights."""
        parallel_module = DistributedDataParallel(
            self.module,
            gradient_as_bucket_view=True,
            static_graph=True,  # This allows parameters that the loss does not use.
        )
        # Only rank 0's batch statistics are published. The argument's name varies between versions.
        parallel_module.broadcast_buffers = False
        self._training_module = parallel_module

    @torch.no_grad()
    def synchronize_parameters(self) -> None:
        """Copy rank 0's parameters to all ranks."""
        for parameter in self.module.parameters():
            values = parameter.contiguous()
            torch.distributed.broadcast(values, src=0)
            parameter.copy_(values)

    def to_tensor(self, array: Array) -> Tensor:
        return torch_tools.to_device(array, self._device)

    def predict_outputs(self, planes: Array | Tensor) -> tuple[Tensor, ...]:
        inputs = planes if isinstance(planes, Tensor) else self.to_tensor(planes)
        with torch_tools.enable_mixed_precision(self._device):
            return tuple(self._training_module(inputs))

    def apply_gradient_step(self, loss: Tensor, learning_rate: float) -> None:
        self.start_step(learning_rate)
        self.apply_gradients(loss)

    def start_step(self, learning_rate: float) -> None:
        """Do the host's part of a gradient step: count it, and set the device's scalars."""
        self.updates += 1
        # The decay is lower at first, so that the initial weights leave the average quickly.
        decay = min(self._average_decay, self.updates / (self.updates + 10))
        self._learning_rate.fill_(learning_rate)
        self._average_weight.fill_(1 - decay)

    def apply_gradients(self, loss: Tensor) -> None:
        """Do the device's part of a gradient step, which a CUDA graph can capture."""
        self._optimiser.apply_gradient_step(loss, self._learning_rate)
        differences = torch._foreach_sub(self._trained_tensors, self._average_tensors)
        torch._foreach_mul_(differences, self._average_weight)
        torch._foreach_add_(self._average_tensors, differences)

    def weights(self) -> Arrays:
        return torch_tools.get_module_weights(self._average_module) | {GRAPH_KEY: self._onnx_graph}

    def start_from(self, weights: Arrays) -> None:
        torch_tools.set_module_weights(self.module, weights)
        torch_tools.set_module_weights(self._average_module, weights)

    def state(self) -> Arrays:
        trained_weights = add_key_prefix("module", torch_tools.get_module_weights(self.module))
        return trained_weights | add_key_prefix("optimiser", self._optimiser.get_state())

    def restore(self, state: Arrays) -> None:
        if trained_weights := select_key_prefix("module", state):  # A grown network has none.
            torch_tools.set_module_weights(self.module, trained_weights)
        self._optimiser.set_state(select_key_prefix("optimiser", state))
