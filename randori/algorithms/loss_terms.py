"""Calls `Algorithm.compute_loss_terms`, and rejects terms that would not train anything."""

from torch import Tensor, nn

from randori.algorithms.base import LossTermFunction
from randori.algorithms.deep.distributions import create_distribution
from randori.core.errors import RandoriError
from randori.core.user_code import wrap_user_errors


def compute_checked_terms(
    compute_terms: LossTermFunction | None, module: nn.Module, tensors: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Return the terms to add to the loss, by the names of their metrics."""
    if compute_terms is None:
        return {}
    with wrap_user_errors("compute_loss_terms"):
        terms = compute_terms(module, tensors)
    if not isinstance(terms, dict):
        raise RandoriError(f"compute_loss_terms must return a dict, not {type(terms).__name__}")
    for name, term in terms.items():
        if not (isinstance(term, Tensor) and term.dim() == 0):
            raise RandoriError(f"the loss term {name!r} must be a scalar tensor; take its mean")
        if not term.requires_grad:
            raise RandoriError(
                f"the loss term {name!r} has no gradient, so it would have no effect; "
                "compute it from the network's outputs or parameters"
            )
    return {f"{name}_term": term.float() for name, term in terms.items()}


def compute_board_terms(
    compute_terms: LossTermFunction | None,
    module: nn.Module,
    planes: Tensor,
    logits: Tensor,
    values: Tensor,
    masks: Tensor | None = None,
) -> dict[str, Tensor]:
    """Like `compute_checked_terms`, for a board network. Only a trained policy has `masks`."""
    if compute_terms is None:
        return {}
    tensors = {"features": planes, "outputs": logits, "values": values}
    if masks is not None:
        entropies = create_distribution(logits.float(), masks).compute_entropy()
        tensors |= {"masks": masks, "entropies": entropies}
    return compute_checked_terms(compute_terms, module, tensors)
