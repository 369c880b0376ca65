"""The resources that all stages of a run share."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from randori.cluster.inline_runtime import InlineRuntime
from randori.cluster.network_size import CORES_PER_GPU, choose_network_size, get_min_size
from randori.cluster.progress_text import suppress_learner_log_forwarding
from randori.cluster.ray.local import start_local_ray
from randori.cluster.redis.server import (
    LOOPBACK_ADDRESS,
    RedisServer,
    get_external_server,
    start_private_server,
)
from randori.cluster.runtime import ActorInitArgs, Runtime
from randori.cluster.signals import RunTimer, SignalHandler
from randori.cluster.status import RunStatus
from randori.cluster.threaded_runtime import ThreadedRuntime
from randori.core.arrays import Metrics
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware, count_allowed_cores, count_gpus
from randori.networks.shapes import BoardNetwork
from randori.runs.config import Config, ConfigDict, WorkerCount
from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory
from randori.runs.files import is_in_ray_job
from randori.runs.growth import NetworkSize, select_initial_size
from randori.runs.mirror import Mirror
from randori.runs.ownership import require_ownership

# Modules that import Ray are imported inside functions. Ray is slow to import, `runtime=inline`
# does not need it, and a private instance must set its environment variables first.
if TYPE_CHECKING:
    from randori.cluster.ray.metrics_exporter import MetricsExporter

# The time after `stop.minutes` at which start-up or the final evaluation is aborted.
OVERRUN_SECONDS = 6.0

MetricsCallback = Callable[[Metrics], bool]  # It receives a row, and returns whether to stop.


class StartupInterruptedError(Exception):
    """The deadline passed, or a stop signal arrived, before Ray had started."""


def _is_ray_initialized() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


class RunContext:
    """The resources shared by all stages of a run: Ray, Redis, the timer, signals and the mirror.

    The caller must hold the lock on `run_directory`. Ray and Redis start on first use, and stop
    when `exit_stack` is closed.
    """

    def __init__(
        self,
        config_dict: ConfigDict,
        run_directory: RunDirectory,
        mirror: Mirror | None,
        elapsed_seconds: float,
        exit_stack: contextlib.ExitStack,
    ) -> None:
        self._config_dict = config_dict
        self._config = Config.from_dict(config_dict)
        self._exit_stack = exit_stack
        self._control = RunControl(run_directory.path)
        self._is_ray_connected = False
        self._is_ray_private = False
        self.run_directory = run_directory
        self.mirror = mirror
        self.timer = RunTimer(elapsed_seconds)
        self.previous_stage_seconds = 0.0  # The part of the timer's total that earlier stages used.
        self.budget_end_seconds = math.inf  # The timer's total at which `stop.minutes` is used up.
        self.signals = exit_stack.enter_context(SignalHandler(self.timer).handle_signals())
        self.requested_workers: WorkerCount | None = None  # Set by `randori scale`.
        self.dashboard_description: str | None = None  # Its URL and the path of its token.
        self.status: RunStatus | None = None
        self.on_metrics: MetricsCallback | None = None
        self._is_stopped_by_callback = False

    def start_budget(self, used_seconds: float) -> None:
        """Sets the run's deadline. Earlier commands have used `used_seconds` of `stop.minutes`."""
        self.budget_end_seconds = 60 * (self._config.stop.minutes or math.inf) - used_seconds
        self.signals.deadline = self.budget_end_seconds + OVERRUN_SECONDS

    def write_config(self) -> None:
        self.run_directory.write_config(self._config_dict)

    def pin_network_size(self) -> NetworkSize:
        """Replaces each `auto` under `network` with its final value, in the run's shared config.

        Returns the values with which those settings start.
        """
        auto = self._config.auto
        if auto.blocks is None and auto.channels is None:
            return {}
        core_count = self._count_core_equivalents() if auto.core_minutes else 1
        final_size = choose_network_size(self._config, core_count)
        self._config_dict["network"] |= final_size
        return select_initial_size(Config.from_dict(self._config_dict), get_min_size(auto))

    def _count_core_equivalents(self) -> float:
        """Returns the cores that the run can use. The GPUs of a cluster count as cores too.

        A local GPU does not, since the base values in conf/gpu already allow for it.
        """
        config = self._config
        if config.runtime == "inline":
            return 1
        if not (self._get_cluster_address() or _is_ray_initialized()):
            return count_allowed_cores()
        self._ensure_ray_connected()
        from randori.cluster.ray.nodes import list_live_nodes

        gpu_weight = CORES_PER_GPU if config.device == "auto" else 0
        return sum(node.cpu_count + gpu_weight * node.gpu_count for node in list_live_nodes())

    def _get_cluster_address(self) -> str | None:
        return self._config.ray.address or ("auto" if is_in_ray_job() else None)

    def _ensure_ray_connected(self) -> None:
        """Connects to the caller's Ray, `ray.address` or the job's cluster, or else starts Ray."""
        if self._is_ray_connected or _is_ray_initialized():
            return
        suppress_learner_log_forwarding()
        address = self._get_cluster_address()
        if address is None:
            address = self._start_private_ray()
            self._is_ray_private = True
        from randori.cluster.ray.nodes import connect_to_ray

        self._exit_stack.enter_context(connect_to_ray(address))
        self.signals.install_handlers()  # `ray.init` has replaced the SIGTERM handler.
        self._is_ray_connected = True

    def _start_private_ray(self) -> str:
        """Starts a Ray instance for this run alone, and returns its address."""
        # Ray detects a container's CPU quota, but not an affinity mask.
        has_affinity_mask = count_allowed_cores() < (os.cpu_count() or 1)
        core_count = count_allowed_cores() if has_affinity_mask else None
        instance = None
        with self.signals.allow_interrupt():
            instance = self._exit_stack.enter_context(
                start_local_ray(core_count, self._config.ray.dashboard)
            )
        if instance is None:
            raise StartupInterruptedError
        if instance.dashboard_url:
            self.dashboard_description = (
                f"{instance.dashboard_url} (token in {instance.token_path})"
            )
        return instance.address

    @cached_property
    def redis_server(self) -> RedisServer:
        """The server at `redis.url`, or else a private server, which starts on first access."""
        settings = self._config.redis
        if settings.url:
            return get_external_server(settings)
        server = start_private_server(
            self._select_redis_host(), settings.port, is_detached=is_in_ray_job()
        )
        return self._exit_stack.enter_context(server)

    def _select_redis_host(self) -> str:
        """Returns an address of this machine that every actor can reach."""
        if self._config.runtime != "ray":
            return LOOPBACK_ADDRESS
        self._ensure_ray_connected()
        if self._is_ray_private:
            return LOOPBACK_ADDRESS
        from randori.cluster.ray.nodes import get_current_node, list_live_nodes

        node = get_current_node(list_live_nodes())
        if node.is_spot:
            raise RandoriError(
                f"the driver's node {node.address} is a spot node; start the run on another node"
            )
        return node.address

    def create_runtime(self, init_args: ActorInitArgs) -> Runtime:
        """Creates the runtime for one run or stage, as selected by the `runtime` setting."""
        if self._config.runtime == "inline":
            config = Config.from_dict(init_args.config_dict)
            if isinstance(config.network, BoardNetwork) and Hardware(config.device).has_gpu:
                return ThreadedRuntime(init_args, self.signals.allow_interrupt, count_gpus())
            return InlineRuntime(init_args, self.signals.allow_interrupt)
        self._ensure_ray_connected()
        from randori.cluster.ray.runtime import RayRuntime

        return RayRuntime(init_args, self.run_directory.path.name, self._is_ray_private)

    @cached_property
    def _metrics_exporter(self) -> MetricsExporter:
        from randori.cluster.ray.metrics_exporter import MetricsExporter

        return MetricsExporter(self.run_directory.path.name)

    def publish_status(self, status: RunStatus) -> None:
        """Writes status.json and, under Ray, updates the Prometheus gauges."""
        self._control.write_status(status.get_summary())
        if self._config.runtime == "ray":
            self._metrics_exporter.export_status(status)

    def publish_metrics(self, row: Metrics) -> None:
        """Passes `row` to `on_metrics`, and records whether it asks the run to stop."""
        if self.on_metrics and self.on_metrics(row):
            self._is_stopped_by_callback = True

    def poll_stop_request(self) -> str | None:
        """Applies a pending `randori scale`, and returns the source of any request to stop."""
        require_ownership(self.run_directory.path)
        if requested_workers := self._control.pop_scale_request():
            self.requested_workers = requested_workers
            self._config_dict["workers"] = requested_workers
            self.write_config()
        if self.signals.stop_signal:
            return self.signals.stop_signal.name
        if self._is_stopped_by_callback:
            return "on_metrics"
        return "randori stop" if self._control.is_stop_requested() else None

    def record_stop_signal(self) -> None:
        """Overrides any other stop reason with a signal, even one received during clean-up."""
        if self.status and self.signals.stop_signal:
            self.status.stopped_by = self.signals.stop_signal.name

    def finish_run(self, error: BaseException | None) -> None:
        """Writes the final status, and closes the mirror."""
        self.record_stop_signal()
        if status := self.status:
            status.error = None if error is None else str(error) or type(error).__name__
            status.has_ended = True
            self._control.write_status(status.get_summary())
        if self.mirror:
            self.mirror.close()


@contextlib.contextmanager
def open_run_context(
    config_dict: ConfigDict,
    run_directory: RunDirectory,
    mirror: Mirror | None,
    elapsed_seconds: float,
) -> Iterator[RunContext]:
    """Yields a `RunContext`, and writes the run's final status however the block exits."""
    with contextlib.ExitStack() as exit_stack:
        context = RunContext(config_dict, run_directory, mirror, elapsed_seconds, exit_stack)
        try:
            yield context
        except BaseException as error:
            context.finish_run(error)
            raise
        context.finish_run(None)
    context.record_stop_signal()
