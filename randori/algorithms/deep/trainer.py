"""The base class of the trainers of DQN and the policy-gradient algorithms."""

from dataclasses import replace

import torch
from torch import Tensor

from randori.algorithms.base import Experience, Trainer
from randori.algorithms.deep.algorithm import DeepRlAlgorithm, DeepRlSetup
from randori.algorithms.deep.modules import AgentNetworks
from randori.algorithms.deep.task_spaces import create_action_encoding
from randori.algorithms.deep.trajectories import Trajectories, compute_returns, unpack_trajectories
from randori.algorithms.loss_terms import compute_checked_terms
from randori.core.arrays import Array, Arrays, Metrics, add_key_prefix, select_key_prefix
from randori.networks import torch_tools
from randori.networks.optimiser import Optimiser

MIN_PARAMETERS_FOR_THREADS = 100_000  # Smaller networks are slower on several threads.


def convert_to_metrics(tensors: dict[str, Tensor]) -> Metrics:
    values = torch.stack(list(tensors.values())).tolist()  # One copy from the device.
    return dict(zip(tensors, values, strict=True))


class DeepRlTrainer(Trainer):
    """A trainer of `AgentNetworks`, with one Adam optimiser for each trained submodule."""

    def __init__(self, settings: DeepRlAlgorithm, setup: DeepRlSetup) -> None:
        self.action_encoding = create_action_encoding(setup.task)
        self._gamma = settings.gamma
        self._compute_loss_terms = settings.get_loss_term_function()
        self.rng = setup.rng
        single_thread = replace(setup.hardware, threads=1)
        self.device = torch_tools.configure_device(single_thread)
        networks = AgentNetworks(setup, settings.submodule_names)
        if sum(map(torch.numel, networks.parameters())) >= MIN_PARAMETERS_FOR_THREADS:
            torch.set_num_threads(1 if setup.hardware.has_gpu else setup.hardware.threads)
        # A graph takes only observations, but Q of continuous actions also takes an action.
        is_discrete = self.action_encoding.is_discrete
        exported_names = [name for name in settings.submodule_names if name != "q" or is_discrete]
        self._graphs = networks.export_graphs(exported_names)
        self.networks = networks.to(self.device)
        self._parameters = list(networks.parameters())
        self.optimisers = {
            name: Optimiser(networks.get_submodule(name), "adamw", weight_decay=0)
            for name in settings.submodule_names
        }

    def to_tensor(self, array: Array) -> Tensor:
        return torch_tools.to_device(array, self.device)

    def unpack_experience(self, experience: Experience) -> Trajectories:
        return unpack_trajectories(experience, self.networks.encoding, self.action_encoding)

    def update_statistics(self, steps: Trajectories) -> None:
        """Add `steps` to the running moments of observations and returns."""
        returns = compute_returns(steps, self._gamma)
        self.networks.update_statistics(steps.observations, self.to_tensor(returns))

    def compute_critic_errors(self, estimates: Tensor, targets: Tensor) -> Tensor:
        """Return ½δ² [n], where the error δ is divided by the scale of the returns."""
        return ((targets - estimates) / self.networks.rescale.compute_scale()).square() / 2

    def compute_gradients(
        self, loss: Tensor, tensors: dict[str, Tensor], term_scale: Tensor | float = 1
    ) -> dict[str, Tensor]:
        """Differentiate `loss` plus the algorithm's loss terms of `tensors`. Return those terms."""
        terms = compute_checked_terms(self._compute_loss_terms, self.networks, tensors)
        if terms:
            loss = loss + term_scale * sum(terms.values())
        for parameter in self._parameters:
            parameter.grad = None
        loss.backward()
        return terms

    def weights(self) -> Arrays:
        return torch_tools.get_module_weights(self.networks) | self._graphs

    def start_from(self, weights: Arrays) -> None:
        """A network that `weights` lack, as they come from another algorithm, is left as it is."""
        saved_names = {key.partition(".")[0] for key in weights}
        initial_weights = {
            key: array
            for key, array in torch_tools.get_module_weights(self.networks).items()
            if key.partition(".")[0] in self.optimisers.keys() - saved_names
        }
        torch_tools.set_module_weights(self.networks, weights | initial_weights)

    def state(self) -> Arrays:
        state: Arrays = {}
        for name, optimiser in self.optimisers.items():
            state |= add_key_prefix(name, optimiser.get_state())
        return state

    def restore(self, state: Arrays) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.set_state(select_key_prefix(name, state))
