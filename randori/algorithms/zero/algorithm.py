"""AlphaGo Zero, AlphaZero (Silver et al., 2017, 2018) and Gumbel (Danihelka et al., 2022).

They are one algorithm with different settings, which conf/algorithm defines.
"""

from dataclasses import dataclass, replace
from functools import partial

from randori.algorithms.base import Actor, BoardGameAlgorithm, Setup, Trainer
from randori.algorithms.scaling import BatchSettings, ScalableAlgorithm, Workload
from randori.algorithms.zero.self_play import SelfPlayActor, count_search_threads
from randori.algorithms.zero.settings import LearnSettings, PlaySettings
from randori.core.arrays import Arrays
from randori.core.task import Task
from randori.games.game import Game
from randori.inference.batches import InferenceFunction
from randori.inference.factory import create_inference_function
from randori.networks.shapes import BoardNetwork, Network
from randori.search.search import HIDDEN_INFORMATION_REASON, compute_tree_bytes
from randori.search.settings import MAX_SIMULATIONS, SearchSettings

# `auto` may multiply the base simulations by the first factor, and up to the second one while a
# worker's trees fit into MAX_TREE_BYTES.
MIN_SIMULATION_HEADROOM = 4
MAX_SIMULATION_HEADROOM = 64
MAX_TREE_BYTES = 512 << 20
PLAYER_LEAD_UTILITY = 0.1


@dataclass(frozen=True)
class Zero(BoardGameAlgorithm[Game, BoardNetwork], ScalableAlgorithm):
    """Policy iteration in which tree search improves a network's policy during self-play."""

    search: SearchSettings
    play: PlaySettings
    learn: LearnSettings

    lighter_learning = "raise `learners`, give it a GPU, or lower algorithm.learn.samples_per_step"

    def __post_init__(self) -> None:
        if self.search.simulations < 2:
            raise ValueError("search.simulations must be at least 2 to improve on the network")

    def check(self, task: Task, network: Network) -> None:
        if isinstance(task, Game) and task.has_hidden_information:
            raise ValueError(HIDDEN_INFORMATION_REASON)
        if not (isinstance(task, Game) and isinstance(network, BoardNetwork)):
            raise ValueError("it needs a board game and network=resnet")
        if self.play.resign and task.has_scores:
            raise ValueError("algorithm.play.resign needs a game without scores")
        network.check(task)
        if self.search.lead_utility and not self.learn.lead_weight:
            raise ValueError("algorithm.search.lead_utility needs algorithm.learn.lead_weight")
        learns_territory = self.learn.ownership_weight or self.learn.lead_weight
        if learns_territory and not (task.has_territory and network.predicts_territory):
            raise ValueError("ownership and lead weights need Go or Othello, and spatial heads")

    def player_search(self, simulations: int | None) -> SearchSettings:
        lead_utility = PLAYER_LEAD_UTILITY if self.learn.lead_weight else 0.0
        return replace(super().player_search(simulations), lead_utility=lead_utility)

    def count_gpu_search_threads(self, task: Game) -> int:
        return count_search_threads(task, self.play.games, has_gpu=True)

    def get_workload(self) -> Workload:
        return Workload(self.search.simulations, self.play.games, self.play.record_steps)

    def get_batch_settings(self) -> BatchSettings:
        schedule = self.learn.learning_rate
        return BatchSettings(self.learn.batch_size, schedule.start, schedule.end)

    def get_max_simulations(self, task: Game) -> int:
        base_tree_bytes = self.play.games * compute_tree_bytes(task, self.search)
        headroom = min(MAX_SIMULATION_HEADROOM, MAX_TREE_BYTES // base_tree_bytes)
        simulations = self.search.simulations * max(MIN_SIMULATION_HEADROOM, headroom)
        return min(MAX_SIMULATIONS, simulations)

    def actor(self, setup: Setup[Game, BoardNetwork]) -> Actor:
        load_inference = partial(self.evaluator, setup)
        game = setup.task
        is_timed = not setup.is_repeatable
        max_thread_count = count_search_threads(game, self.play.games, setup.hardware.has_gpu)
        thread_count = min(setup.hardware.threads, max_thread_count)
        return SelfPlayActor(
            game, self.search, self.play, load_inference, setup.rng, is_timed, thread_count
        )

    def trainer(self, setup: Setup[Game, BoardNetwork]) -> Trainer:
        # Deferred: it imports PyTorch, which is slow and which workers do not need.
        from randori.algorithms.zero.trainer import AlphaZeroTrainer

        return AlphaZeroTrainer(self.learn, self.play, setup, self.get_loss_term_function())

    def evaluator(
        self, setup: Setup[Game, BoardNetwork], weights: Arrays, exact: bool = False
    ) -> InferenceFunction:
        precision = "float32" if exact else self.play.precision
        return create_inference_function(
            setup.network, setup.task, weights, setup.hardware, precision
        )
