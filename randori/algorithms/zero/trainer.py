"""Fits the network to the search's policies and to the games' outcomes."""

import math
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from randori.algorithms.base import Experience, LossTermFunction, Setup
from randori.algorithms.loss_terms import compute_board_terms
from randori.algorithms.network_trainer import (
    BoardNetworkTrainer,
    compute_masked_log_softmax,
    compute_mean_entropy,
)
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.replay_trainer import ReplayTrainer
from randori.algorithms.scaling import BatchSettings, Rank, ScalableTrainer
from randori.algorithms.zero.batch_loader import BatchLoader
from randori.algorithms.zero.experience import get_played_out_min_values, unpack_targets
from randori.algorithms.zero.resignation import THRESHOLD_KEY, ResignationTuner
from randori.algorithms.zero.settings import LearnSettings, PlaySettings
from randori.core.arrays import Arrays, Metrics, add_key_prefix, select_key_prefix
from randori.games.game import Game
from randori.networks.captured_step import CapturedStep
from randori.networks.cuda_graphs import create_event
from randori.networks.score_scaling import find_score_scaling
from randori.networks.shapes import BoardNetwork

RECENT_GAME_COUNT = 500  # The metric `repeated_games` counts duplicates among this many.
BATCHES_PER_UPDATE = 4  # Losses are read once per update, which limits GPU synchronisation.
# Ranks on different processors round the optimiser's step differently, and would drift apart.
BATCHES_PER_SYNCHRONIZATION = 256
MIN_RANK_BATCH_SIZE = 2  # For batch normalisation.


def compute_policy_value_losses(
    logits: Tensor, values: Tensor, legal_mask: Tensor, policies: Tensor, returns: Tensor
) -> dict[str, Tensor]:
    """−πᵀ log p and (z − v)², with p a softmax over the legal moves."""
    log_priors = compute_masked_log_softmax(logits, legal_mask)
    return {
        "policy_loss": -(policies * log_priors).sum(1).mean(),
        "value_loss": (returns - values).square().mean(),
        "entropy": compute_mean_entropy(log_priors),
        "return_variance": returns.var(correction=0),
    }


def compute_territory_losses(
    predicted_owners: Tensor, predicted_leads: Tensor, owners: Tensor, leads: Tensor
) -> dict[str, Tensor]:
    """Wu's (2019) auxiliary targets, with the lead in board widths. Resigned games have none."""
    is_known = ~leads.isnan()
    board_width = owners.shape[1] ** 0.5
    lead_errors = huber_loss(predicted_leads, leads.nan_to_num() / board_width, reduction="none")
    return {
        "ownership_loss": ((predicted_owners - owners).square().mean(1) * is_known).mean(),
        "lead_loss": (lead_errors * is_known).mean(),
    }


class AlphaZeroTrainer(ReplayTrainer, BoardNetworkTrainer, ScalableTrainer):
    """A trainer that samples self-play positions from a growing replay buffer."""

    def __init__(
        self,
        settings: LearnSettings,
        play: PlaySettings | None,
        setup: Setup[Game, BoardNetwork],
        compute_terms: LossTermFunction | None = None,
    ) -> None:
        BoardNetworkTrainer.__init__(
            self, setup, settings.optimiser, settings.weight_decay, settings.average_decay
        )
        self._settings = settings
        self._compute_terms = compute_terms
        game = setup.task
        self._game = game
        row_fields = [
            ("states", np.int64, (game.state_size,)),
            ("policies", np.float16, (game.num_actions,)),
            ("values", np.float32, (game.value_count,) if game.has_scores else ()),
            ("owners", np.int8, (game.cell_maps.shape[1] * game.has_territory,)),
            ("leads", np.float32),
        ]
        window = ReplayBuffer(
            np.dtype(row_fields), settings.window.max_steps, settings.window.max_megabytes
        )
        ReplayTrainer.__init__(self, window, settings.batch_size, settings.samples_per_step)
        self._learns_territory = bool(settings.ownership_weight or settings.lead_weight)
        self._score_scaling = find_score_scaling(self.module).to(self._device)
        self._resignation = None
        if play and play.resign:
            self._resignation = ResignationTuner(play.max_wrong_resignations)
        self._recent_games = deque[bytes](maxlen=RECENT_GAME_COUNT)
        self._steps_added = 0
        can_prefetch = setup.hardware.has_gpu and game.has_compiled_rules
        self._prefetch_count = setup.hardware.threads if can_prefetch else 0
        self._rng = setup.rng
        self._rank = Rank()
        self._learning_rate_schedule = settings.learning_rate
        self._create_batch_pipeline()
        self._loss_names: list[str] = []
        self._unread_losses = deque[tuple[Tensor, Any]]()  # Each with the event of its copy.

    def _create_batch_pipeline(self) -> None:
        """Creates `loader` and `training_step` for this rank's part of a batch."""
        self.loader = BatchLoader(
            self._game,
            self.replay_buffer,
            max(MIN_RANK_BATCH_SIZE, math.ceil(self._batch_size / self._rank.size)),
            self._learns_territory,
            self._device,
            self._rng,
            self._prefetch_count,
        )
        self.training_step = CapturedStep(self._train_batch, self._device)

    def set_batch_settings(self, settings: BatchSettings) -> None:
        self._learning_rate_schedule = replace(
            self._learning_rate_schedule,
            start=settings.learning_rate,
            end=settings.final_learning_rate,
        )
        self._batch_size = settings.batch_size
        self.loader.wait_for_readers()
        self._create_batch_pipeline()

    def join_group(self, rank: Rank) -> None:
        self._rank = rank
        self.replay_buffer.select_shard(rank.number, rank.size)
        self.enable_data_parallel()
        self._create_batch_pipeline()

    def store_new_experience(self, experience: Experience) -> None:
        min_values = get_played_out_min_values(experience)
        self.refill(experience)
        if self._resignation:
            self._resignation.add_games(min_values)
        self._steps_added += experience.steps

    def refill(self, experience: Experience) -> None:
        targets = unpack_targets(experience, self._game, self._settings.value_lambda)
        self.loader.wait_for_readers()
        self.replay_buffer.append_rows(**targets._asdict())
        game_boundaries = experience.arrays["lengths"].cumsum()[:-1]
        for actions in np.split(experience.arrays["actions"], game_boundaries):
            self._recent_games.append(actions.tobytes())

    def window_steps(self) -> int:
        window = self._settings.window
        return min(
            self.replay_buffer.capacity, window.min_steps + int(window.growth * self._steps_added)
        )

    def update(self, progress: float) -> Metrics:
        learning_rate = self._learning_rate_schedule.at(progress)
        losses = []
        for _ in range(self.claim_batches(BATCHES_PER_UPDATE)):
            self.start_step(learning_rate)
            batch = self.loader.get_batch(self.window_steps())
            losses.append(self._take_gradient_step(batch))
        metrics = self._read_losses(torch.stack(losses).mean(0))
        if self._recent_games:
            metrics["repeated_games"] = 1 - len(set(self._recent_games)) / len(self._recent_games)
        return metrics | (self._resignation.get_metrics() if self._resignation else {})

    def _take_gradient_step(self, batch: list[Tensor]) -> Tensor:
        """A data-parallel step runs eagerly, since a CUDA graph would have to capture NCCL."""
        if self._rank.size == 1:
            return self.training_step(batch).clone()
        losses = self._train_batch(*batch)
        if self.updates % BATCHES_PER_SYNCHRONIZATION == 0:
            self.synchronize_parameters()
        return losses

    def _read_losses(self, losses: Tensor) -> Metrics:
        """On a GPU, returns the previous update's losses, so as not to wait for this one."""
        values = losses.to("cpu", non_blocking=True)
        event = create_event(self._device)
        event.record()
        self._unread_losses.append((values, event))
        if len(self._unread_losses) == 1 and self._device.type == "cuda":
            return {}
        values, event = self._unread_losses.popleft()
        event.synchronize()
        return dict(zip(self._loss_names, values.tolist(), strict=True))

    def _train_batch(self, planes: Tensor, *targets: Tensor) -> Tensor:
        """Takes one step, and returns the losses in the order of `_loss_names`."""
        settings = self._settings
        legal_mask, policies, returns = targets[:3]
        value_unit: Tensor | float = 1.0
        if self._game.has_scores:
            value_unit = self._score_scaling.update_statistics(returns)
        logits, values, *territory = self.predict_outputs(planes)
        losses = compute_policy_value_losses(
            logits, values / value_unit, legal_mask, policies, returns / value_unit
        )
        loss = losses["policy_loss"] + settings.value_weight * losses["value_loss"]
        if self._learns_territory:
            losses |= compute_territory_losses(*territory, *targets[3:])
            loss += settings.ownership_weight * losses["ownership_loss"]
            loss += settings.lead_weight * losses["lead_loss"]
        terms = compute_board_terms(
            self._compute_terms, self.module, planes, logits, values, legal_mask
        )
        losses |= terms
        self.apply_gradients(sum(terms.values(), loss))
        self._loss_names = list(losses)
        return torch.stack(list(losses.values())).detach()

    def weights(self) -> Arrays:
        weights = super().weights()
        if self._resignation:
            weights[THRESHOLD_KEY] = np.array(self._resignation.threshold)
        return weights

    def state(self) -> Arrays:
        return {
            **super().state(),
            **add_key_prefix(
                "resignation", self._resignation.get_state() if self._resignation else {}
            ),
            "steps_added": np.array(self._steps_added),
        }

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        if self._resignation and (resignation_state := select_key_prefix("resignation", state)):
            self._resignation.set_state(resignation_state)
        self._steps_added = state["steps_added"].item()
