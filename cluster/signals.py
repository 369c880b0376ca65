"""The run's timer, and the signals that pause or end it."""

import contextlib
import math
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STOP_GRACE_SECONDS = 1.0  # After a stop signal, before an interruptible block is aborted.
WATCHDOG_INTERVAL_SECONDS = 0.1
_WATCHDOG_SIGNAL = signal.SIGVTALRM  # Handled after a pending SIGCONT, whose number is lower.
# An exception would leave a module half imported, or be discarded in an LLVM callback.
_UNINTERRUPTIBLE_MODULES = ("importlib._bootstrap", "llvmlite.binding.executionengine")


class RunTimer:
    """A timer of active time, which excludes system sleep and suspension of the process."""

    def __init__(self, initial_seconds: float) -> None:
        self._seconds = initial_seconds
        self._last_read_time = time.monotonic()

    def read_seconds(self) -> float:
        """Adds the interval since the last read to the total, and returns the total."""
        previous_read_time = self._last_read_time
        self._last_read_time = time.monotonic()
        self._seconds += self._last_read_time - previous_read_time
        return self._seconds

    def peek_seconds(self) -> float:
        """A thread-safe `read_seconds`, which may include a suspension that has just ended."""
        return self._seconds + time.monotonic() - self._last_read_time

    def discard_interval(self) -> None:
        """Excludes the interval since the last read from the total."""
        self._last_read_time = time.monotonic()


class SignalHandler:
    """The run's signal handlers, which record stop signals and enforce `deadline`.

    A handler raises only inside an `allow_interrupt` block, so no signal can corrupt a checkpoint.
    Python runs handlers only in the main thread, so a run in another thread receives no signal and
    is never interrupted.
    """

    def __init__(self, timer: RunTimer) -> None:
        self.stop_signal: signal.Signals | None = None
        self.deadline = math.inf  # In the active time of `timer`.
        self._stop_deadline = math.inf  # Set by the first stop signal.
        self._timer = timer
        self._is_interruptible = False
        self._has_interrupted = False
        self._handled_signals: list[signal.Signals] = []
        if threading.current_thread() is threading.main_thread():
            for signal_number in (*STOP_SIGNALS, signal.SIGCONT, _WATCHDOG_SIGNAL):
                if not _is_ignored_hangup(signal_number):
                    self._handled_signals.append(signal_number)

    def _is_interrupt_due(self) -> bool:
        deadline = min(self.deadline, self._stop_deadline)
        return self._is_interruptible and self._timer.peek_seconds() >= deadline

    def _handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        if signal_number == signal.SIGCONT:
            self._timer.discard_interval()
        elif signal_number == _WATCHDOG_SIGNAL:
            if self._is_interrupt_due() and _is_safe_to_interrupt(frame):
                self._has_interrupted = True
                raise KeyboardInterrupt
        elif self.stop_signal is None:
            self.stop_signal = signal.Signals(signal_number)
            self._stop_deadline = self._timer.peek_seconds() + STOP_GRACE_SECONDS

    def _run_watchdog(self, thread_id: int, stop_event: threading.Event) -> None:
        """Repeats its signal, since a finalizer or a C callback can discard an exception."""
        while not stop_event.wait(WATCHDOG_INTERVAL_SECONDS):
            if self._is_interrupt_due():
                signal.pthread_kill(thread_id, _WATCHDOG_SIGNAL)

    def install_handlers(self) -> None:
        for signal_number in self._handled_signals:
            signal.signal(signal_number, self._handle_signal)

    @contextlib.contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Aborts the block, without an exception, after `deadline` or a stop signal."""
        self._has_interrupted = False
        try:
            try:
                self._is_interruptible = True
                yield
            finally:
                self._is_interruptible = False
        except KeyboardInterrupt, Exception:  # Extension modules may wrap the KeyboardInterrupt.
            if not self._has_interrupted:
                raise

    @contextlib.contextmanager
    def handle_signals(self) -> Iterator[SignalHandler]:
        """Installs the handlers and runs the watchdog thread for the duration of the block."""
        previous_handlers = {
            signal_number: signal.getsignal(signal_number)
            for signal_number in self._handled_signals
        }
        self.install_handlers()
        stop_event = threading.Event()
        watchdog = threading.Thread(
            target=self._run_watchdog, args=(threading.get_ident(), stop_event), daemon=True
        )
        if not self._handled_signals:
            stop_event.set()
        watchdog.start()
        try:
            yield self
        finally:
            stop_event.set()
            watchdog.join()
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, signal.SIG_DFL if handler is None else handler)


def _is_safe_to_interrupt(frame: FrameType | None) -> bool:
    """Whether no uninterruptible module is on the stack between `frame` and this package."""
    for caller, _ in traceback.walk_stack(frame):
        module_name = caller.f_globals.get("__name__", "")
        if module_name.startswith(_UNINTERRUPTIBLE_MODULES):
            return False
        if module_name.startswith(f"{__package__}.") and caller.f_code.co_name != "<module>":
            break
    return True


def _is_ignored_hangup(signal_number: signal.Signals) -> bool:
    """Under `nohup`, a closed terminal must not end the run."""
    return signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN
