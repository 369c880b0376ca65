"""Creates the trainer of a learner, or of one of its ranks, from a checkpoint."""

from randori.algorithms.base import Trainer
from randori.algorithms.scaling import Rank, ScalableTrainer
from randori.core.arrays import Arrays
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config

# In a checkpoint's state: the numbers of the window's stale and malformed records, int64 [n].
DROPPED_RECORDS_KEY = "learner/dropped_records"


def create_trainer(
    config: Config,
    checkpoint: Checkpoint,
    hardware: Hardware,
    stage_inputs: Arrays | None,
    rank_number: int = 0,
) -> Trainer:
    """Returns a trainer in the state of `checkpoint`. Each rank has its own random seed."""
    identity = [checkpoint.counters.incarnation + 1]
    if rank_number:
        identity.append(rank_number)
    setup = config.make_setup("learner", *identity, hardware=hardware, stage_inputs=stage_inputs)
    trainer = config.training_algorithm.trainer(setup)
    if checkpoint.weights:
        trainer.start_from(checkpoint.weights)
    state = {key: array for key, array in checkpoint.state.items() if key != DROPPED_RECORDS_KEY}
    if state:
        trainer.restore(state)
    trainer.updates = checkpoint.counters.updates
    return trainer


def create_rank_trainer(
    config: Config,
    checkpoint: Checkpoint,
    hardware: Hardware,
    stage_inputs: Arrays | None,
    rank: Rank,
) -> ScalableTrainer:
    """Like `create_trainer`, in a process that has joined the learner's process group."""
    trainer = create_trainer(config, checkpoint, hardware, stage_inputs, rank.number)
    if not isinstance(trainer, ScalableTrainer):
        raise RandoriError(f"{type(trainer).__name__} is not a ScalableTrainer; set learners=1")
    trainer.join_group(rank)
    return trainer
