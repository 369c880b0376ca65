"""Compares each optimiser with PyTorch's implementation."""

import pytest
import torch
from torch import nn

from randori.networks.optimiser import Optimiser


def create_references(name, input_matrix, hidden_matrices):
    if name == "sgd":
        return [
            torch.optim.SGD([input_matrix, *hidden_matrices], 0.01, momentum=0.9, weight_decay=0.2)
        ]
    if name == "adamw":
        return [torch.optim.AdamW([input_matrix, *hidden_matrices], 0.01, weight_decay=0.1)]
    muon = torch.optim.Muon(hidden_matrices, 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    return [torch.optim.AdamW([input_matrix], 0.01, weight_decay=0.1), muon]


def copy_as_matrices(kernels):
    return [kernel.detach().permute(0, 2, 3, 1).flatten(1).clone() for kernel in kernels]


# PyTorch's Muon computes in bfloat16. A step moves a weight by about 0.002.
@pytest.mark.parametrize(("name", "tolerance"), [("sgd", 1e-6), ("adamw", 1e-6), ("muon", 4e-4)])
def test_optimiser_steps_match_pytorch(name, tolerance):
    torch.manual_seed(0)
    shapes = (2, 4, 3), (4, 4, 3), (4, 4, 5), (4, 4, 3)
    module = nn.Sequential(*(nn.Conv2d(*shape, bias=False) for shape in shapes))
    kernels = list(module.to(memory_format=torch.channels_last).parameters())
    initial_matrices = copy_as_matrices(kernels)
    expected_matrices = copy_as_matrices(kernels)
    optimiser = Optimiser(module, name, weight_decay=0.1)
    references = create_references(name, expected_matrices[0], expected_matrices[1:])

    for _ in range(4):
        gradients = [torch.randn_like(kernel) for kernel in kernels]
        loss = sum(
            (kernel * gradient).sum() for kernel, gradient in zip(kernels, gradients, strict=True)
        )
        optimiser.apply_gradient_step(loss, learning_rate=0.01)
        for matrix, gradient in zip(expected_matrices, copy_as_matrices(gradients), strict=True):
            matrix.grad = gradient
        for reference in references:
            reference.step()

    for actual, expected, initial in zip(
        copy_as_matrices(kernels), expected_matrices, initial_matrices, strict=True
    ):
        assert (actual - expected).abs().max() < tolerance < (actual - initial).abs().mean() / 10
