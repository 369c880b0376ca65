"""AdamW, SGD and Muon behind one interface, with their state as plain arrays.

PyTorch's optimiser classes import its compiler, which would add seconds to every start, so this
calls the functions beneath them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from randori.core.arrays import Arrays
from randori.networks.shapes import OptimiserName
from randori.networks.torch_tools import enable_mixed_precision, to_array

LearningRate = float | Tensor  # A CUDA graph needs a scalar tensor on its device.

MUON_MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
NEWTON_SCHULZ_STEPS = 5


def _apply_adamw(
    weights: list[Tensor],
    grads: list[Tensor],
    first_moments: list[Tensor],
    second_moments: list[Tensor],
    step_counts: list[Tensor],
    lr: LearningRate,
    weight_decay: float,
) -> None:
    adamw(
        weights,
        grads,
        first_moments,
        second_moments,
        max_exp_avg_sqs=[],
        state_steps=step_counts,
        fused=True,
        amsgrad=False,
        maximize=False,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        lr=lr,
        weight_decay=weight_decay,
    )


def _apply_sgd(
    weights: list[Tensor],
    grads: list[Tensor],
    momenta: list[Tensor],
    lr: LearningRate,
    weight_decay: float,
) -> None:
    sgd(
        weights,
        grads,
        [*momenta],
        fused=isinstance(lr, Tensor),  # The other implementations would read `lr` on the host.
        momentum=0.9,
        dampening=0.0,
        nesterov=False,
        maximize=False,
        lr=lr,
        weight_decay=2 * weight_decay,  # The gradient of ‖θ‖² is 2θ.
    )


def _orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Brings the singular values of wide matrices [n, rows, columns] near 1: Jordan et al. (2024).

    PyTorch's own Muon takes one matrix at a time, and in bfloat16 even where that is emulated.
    """
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-7)
    with enable_mixed_precision(matrices.device):
        for _ in range(NEWTON_SCHULZ_STEPS):
            gram = matrices @ matrices.mT
            polynomial = gram.baddbmm(gram, gram, beta=b, alpha=c)  # b G + c G²
            matrices = matrices.baddbmm(polynomial, matrices, beta=a)
    return matrices


def _apply_muon(
    weights: list[Tensor],
    grads: list[Tensor],
    momenta: list[Tensor],
    lr: LearningRate,
    weight_decay: float,
) -> None:
    """Uses Nesterov momentum, and scales steps to the size of AdamW's (Liu et al., 2025)."""
    torch._foreach_lerp_(momenta, grads, 1 - MUON_MOMENTUM)
    directions = torch._foreach_lerp(grads, momenta, MUON_MOMENTUM)
    torch._foreach_mul_(weights, 1 - lr * weight_decay)
    for shape in dict.fromkeys(weight.shape for weight in weights):
        indices = [index for index, weight in enumerate(weights) if weight.shape == shape]
        steps = _orthogonalise_matrices(torch.stack([directions[index] for index in indices]))
        steps = steps.float() * (0.2 * math.sqrt(max(shape)) * lr)
        torch._foreach_sub_([weights[index] for index in indices], steps.unbind())


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """A channels-last convolution kernel as a view of shape [out_channels, H * W * in_channels]."""
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


def _is_hidden_convolution(weight: Tensor) -> bool:
    return weight.dim() == 4 and weight.shape[0] == weight.shape[1] and weight.shape[2] > 1


class _UpdateRule(NamedTuple):
    """An update function, with the state and the view of a weight that it operates on."""

    update: Callable[..., None]
    state_names: Sequence[str]  # Of the lists that `update` takes after the gradients.
    view: Callable[[Tensor], Tensor] = Tensor.detach

    def create_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {
            name: weight.new_zeros(()) if name == "step" else torch.zeros_like(self.view(weight))
            for name in self.state_names
        }


_ADAMW = _UpdateRule(_apply_adamw, ["exp_avg", "exp_avg_sq", "step"])
_SGD = _UpdateRule(_apply_sgd, ["momentum_buffer"])
_MUON = _UpdateRule(_apply_muon, ["momentum_buffer"], _view_as_matrix)


class _ParameterGroup(NamedTuple):
    """The parameters that share an update rule, and the optimiser state of each."""

    rule: _UpdateRule
    weights: list[Tensor]
    states: list[dict[str, Tensor]]


class Optimiser:
    """A gradient-based optimiser for the parameters of `module`.

    `muon` orthogonalises the updates of hidden convolutions, and uses AdamW for other parameters.
    `sgd` has momentum 0.9, and minimises the loss plus `weight_decay` ‖θ‖².
    """

    def __init__(self, module: nn.Module, name: OptimiserName, weight_decay: float) -> None:
        self._parameters = list(module.parameters())
        self._weight_decay = weight_decay
        self._groups = [
            _ParameterGroup(_SGD if name == "sgd" else _ADAMW, weights=[], states=[]),
            _ParameterGroup(_MUON, weights=[], states=[]),
        ]
        self._state: dict[str, Tensor] = {}  # The same tensors, by their names in a checkpoint.
        for weight in self._parameters:
            group_index = int(name == "muon" and _is_hidden_convolution(weight))
            group = self._groups[group_index]
            state = group.rule.create_state(weight)
            prefix = f"{name}/{group_index}/{len(group.weights)}"
            self._state |= {f"{prefix}/{key}": tensor for key, tensor in state.items()}
            group.weights.append(weight)
            group.states.append(state)

    def apply_gradient_step(
        self, loss: Tensor, learning_rate: LearningRate, max_norm: float | None = None
    ) -> None:
        """Takes one step on `loss`, with the gradient clipped to `max_norm` if that is set."""
        for weight in self._parameters:
            weight.grad = None
        loss.backward()
        self.apply_gradients(learning_rate, max_norm)

    def apply_gradients(self, learning_rate: LearningRate, max_norm: float | None = None) -> None:
        """Takes one step on the gradients that a backward pass has left in the parameters."""
        if max_norm:
            nn.utils.clip_grad_norm_(self._parameters, max_norm, foreach=True)
        for rule, weights, states in self._groups:
            rows = [
                (rule.view(weight), rule.view(weight.grad), *state.values())
                for weight, state in zip(weights, states, strict=True)
                if weight.grad is not None
            ]
            if rows:
                columns = map(list, zip(*rows, strict=True))
                rule.update(*columns, lr=learning_rate, weight_decay=self._weight_decay)

    def get_state(self) -> Arrays:
        return {name: to_array(tensor) for name, tensor in self._state.items()}

    def set_state(self, arrays: Arrays) -> None:
        """Restores no hyperparameters, and ignores the state of a different optimiser."""
        for name in self._state.keys() & arrays.keys():
            self._state[name].copy_(torch.tensor(arrays[name]))
