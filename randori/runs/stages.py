"""Multi-stage runs. Each stage is a separate run in stages/NAME, with a fraction of the budget."""

import contextlib
import copy
import logging
from collections.abc import Iterator
from pathlib import Path

import safetensors
import safetensors.numpy

from randori.algorithms.base import Assembly
from randori.algorithms.distillation.algorithm import Distillation
from randori.core.arrays import Arrays, add_key_prefix
from randori.core.errors import RandoriError, suggest_name
from randori.games.go.game import Go
from randori.games.go.sgf.corpus import describe_skipped, load_corpus
from randori.games.json_lines import is_json_lines_path
from randori.games.rule_settings import record_rule_settings
from randori.runs.column_spool import map_safetensors
from randori.runs.config import Config, ConfigDict, merge_configs
from randori.runs.directory import RunDirectory
from randori.runs.files import find_unused_path, move_path, write_atomically
from randori.runs.record_import import import_records

log = logging.getLogger(__name__)

# The fraction of its nominal budget that a stage gets, even if earlier stages exceeded theirs.
MIN_BUDGET_FRACTION = 0.5
DISTILL_STAGE = "distill"  # It learns from JSON Lines records. All other stages learn from SGF.


def make_stage_config(config_dict: ConfigDict, name: str) -> ConfigDict:
    """Return the config of the stage `name`. Its `stop` is still the budget of the parent run."""
    overrides = copy.deepcopy(config_dict["stages"][name])
    overrides.pop("share", None)
    return merge_configs(config_dict | {"algorithm": {}, "stages": {}, "stage": name}, overrides)


def parse_record_paths(text: str) -> list[str]:
    """Parse the `records` setting, which is one path or a comma-separated list of paths."""
    if Path(text).expanduser().exists():
        return [text]
    items = text.removeprefix("[").removesuffix("]").split(",")
    return [item.strip(" '\"") for item in items]


class StagePipeline:
    """The stages of a run, in training order, with their budgets, progress and inputs."""

    def __init__(self, config_dict: ConfigDict, run_directory: RunDirectory) -> None:
        self._config_dict = config_dict
        self._config = Config.from_dict(config_dict)
        self._run_directory = run_directory
        self._fractions = {name: stage["share"] for name, stage in self._config.stages.items()}
        # Whether the run's algorithm itself trains after the stages.
        self.has_main_phase = not isinstance(self._config.algorithm, Assembly)

    def _is_finished(self, name: str) -> bool:
        if not (
            checkpoint := self._run_directory.get_stage_directory(name).load_latest_checkpoint()
        ):
            return False
        counters = checkpoint.counters
        seconds = counters.seconds if counters.updates else 0  # Time alone finishes no stage.
        return (
            Config.from_dict(checkpoint.config).stop.compute_progress(counters.steps, seconds) >= 1
        )

    def _list_earlier_stages(self, name: str) -> list[str]:
        names = list(self._fractions)
        return names[: names.index(name)]

    def are_finished(self) -> bool:
        """Whether every stage is finished, and no main phase follows them."""
        return not self.has_main_phase and all(map(self._is_finished, self._fractions))

    def get_used_budget(self, names: list[str] | None = None) -> tuple[int, float]:
        """Return the total steps and seconds of the stages in `names`, or by default of all."""
        if names is None:
            names = list(self._fractions)
        checkpoints = [
            self._run_directory.get_stage_directory(name).load_latest_checkpoint() for name in names
        ]
        stage_counters = [checkpoint.counters for checkpoint in checkpoints if checkpoint]
        steps = sum(counters.steps for counters in stage_counters)
        seconds = sum(counters.seconds for counters in stage_counters)
        return steps, seconds

    def iterate_pending_stages(
        self, selected_stage: str | None
    ) -> Iterator[tuple[ConfigDict, RunDirectory]]:
        """Yield the config and directory of `selected_stage`, or else of each unfinished stage.

        If the run is finished, the last stage is yielded, so that it receives any added budget.
        """
        if selected_stage:
            names = [selected_stage]
        elif self.are_finished():
            names = list(self._fractions)[-1:]
        else:
            names = [name for name in self._fractions if not self._is_finished(name)]
        for name in names:
            yield self._make_budgeted_config(name), self._run_directory.get_stage_directory(name)

    def _make_budgeted_config(self, name: str) -> ConfigDict:
        """Return the stage's config, with its proportion of what the finished stages have left."""
        finished_names = [
            other for other in self._fractions if other != name and self._is_finished(other)
        ]
        fraction = self._fractions[name]
        total_fraction = 1.0 if self.has_main_phase else sum(self._fractions.values())
        finished_fraction = sum(self._fractions[other] for other in finished_names)
        remaining_fraction = total_fraction - finished_fraction

        def allocate_budget(total: float, used: float) -> float:
            proportional_budget = (total - used) * fraction / remaining_fraction
            min_budget = MIN_BUDGET_FRACTION * total * fraction / total_fraction
            return float(max(proportional_budget, min_budget))

        used_steps, used_seconds = self.get_used_budget(finished_names)
        stop = self._config.stop
        budget = {
            "minutes": stop.minutes and allocate_budget(stop.minutes, used_seconds / 60),
            "steps": stop.steps and max(1, round(allocate_budget(stop.steps, used_steps))),
        }
        stage_config = make_stage_config(self._config_dict, name)
        if isinstance(algorithm := Config.from_dict(stage_config).algorithm, Distillation):
            max_steps = algorithm.get_max_steps(self.load_records())
            budget["steps"] = min(max_steps, budget["steps"] or max_steps)
        return merge_configs(stage_config, {"stop": budget})

    def require_trainable(self, name: str) -> None:
        if name not in self._fractions:
            hint = (
                suggest_name(name, self._fractions) if self._fractions else "this run has no stages"
            )
            raise RandoriError(f"unknown stage '{name}'; {hint}")
        for earlier in self._list_earlier_stages(name):
            if not self._run_directory.get_stage_directory(earlier).list_checkpoint_paths():
                raise RandoriError(f"stage {name} comes after {earlier}, which is not trained yet")

    @contextlib.contextmanager
    def back_up_stage(self, name: str) -> Iterator[None]:
        """Move a stage to NAME.1, NAME.2, … so that the block can train it from scratch.

        The stage moves back if the block ends before the new one has a checkpoint.
        """
        stage = self._run_directory.get_stage_directory(name)
        if not stage.path.exists():
            yield
            return
        backup_path = find_unused_path(stage.path)
        move_path(stage.path, backup_path)
        try:
            yield
        finally:
            if stage.list_checkpoint_paths():
                log.warning("the earlier %s is now %s", name, backup_path)
            else:
                stage.discard_if_untrained()
                move_path(backup_path, stage.path)

    def load_stored_records(self) -> Arrays | None:
        """Memory-map the run's compact copy of the game records, if it has one."""
        path = self._run_directory.records_path
        try:
            return map_safetensors(path)
        except FileNotFoundError:
            return None
        except safetensors.SafetensorError as error:
            raise RandoriError(
                f"{path} is damaged; move it away, and resume will read `records` again"
            ) from error

    def load_records(self) -> Arrays:
        """Load the game records. The run stores a copy, so `resume` does not need the originals."""
        if stored_records := self.load_stored_records():
            return stored_records
        game = self._config.env
        paths = parse_record_paths(self._config.records or "")
        if DISTILL_STAGE in self._fractions:
            record_rule_settings(self._config.game, self._config_dict["env"])
            import_records(paths, self._config.game, self._run_directory.records_path)
            return map_safetensors(self._run_directory.records_path)
        if any(map(is_json_lines_path, paths)):
            raise RandoriError("AlphaGo learns from SGF; `randori export --games` also writes .sgf")
        if not (self._config.records and isinstance(game, Go)):
            raise RandoriError("a run with stages needs a Go env and records=PATH")
        corpus, skipped = load_corpus(paths, game)
        arrays = corpus._asdict()
        write_atomically(self._run_directory.records_path, [safetensors.numpy.save(arrays)])
        log.warning(
            "read %s games, of which %s are held out; skipped %s",
            f"{len(corpus.starts):,}",
            f"{corpus.held_out.sum():,}",
            describe_skipped(skipped) or "none",
        )
        return arrays

    def load_stage_inputs(self, name: str) -> Arrays:
        """Load the inputs of the stage `name`: the records, and the earlier stages' weights."""
        inputs = add_key_prefix("records", self.load_records())
        for earlier in self._list_earlier_stages(name):
            inputs |= add_key_prefix(
                earlier,
                self._run_directory.get_stage_directory(earlier).load_player_checkpoint().weights,
            )
        return inputs
