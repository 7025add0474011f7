"""What a call may change in its process: anything on the command line, little in the library."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from nmt.cache import Cache, holding
from nmt.console import default_logging
from nmt.errors import Interrupted
from nmt.runtime import allocator
from nmt.runtime.backend import Device, current_backend, current_device
from nmt.runtime.compile_cache import keep_compiled_programs
from nmt.runtime.start import paused_collector, start_tensorflow

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SMALL_STEP_BYTES = 500e6  # such steps lose most to page faults, and least to a spare copy


@dataclass(frozen=True)
class CliProcess:
    """Tunes the process for good, as it ends with the call."""

    intra_op_threads: int = 0
    inter_op_threads: int = 0
    is_eager: bool = False
    is_ours = True

    @property
    def began(self) -> float:
        """When the call began, by the wall clock."""
        return psutil.Process().create_time()

    def start(self, cache_dir: str | None, has_budget: bool = False) -> Device:
        """Starts TensorFlow. Later calls only return the device."""
        allocator.release_freed_memory()  # what preparing the data used
        if has_budget:
            allocator.avoid_memory_pool()
        keep_compiled_programs(Cache(cache_dir), self.intra_op_threads)
        return start_tensorflow(self.intra_op_threads, self.inter_op_threads, self.is_eager)

    def suit_step_size(self, step_bytes: int) -> None:
        """Keeps large blocks too, on huge pages, if a training step is small."""
        allocator.keep_freed_memory(large_blocks=step_bytes < _SMALL_STEP_BYTES)
        allocator.release_freed_memory()


class LibraryProcess(ExitStack):
    """Takes TensorFlow as the caller set it up, and changes only what it can put back."""

    is_ours = False

    def __init__(self) -> None:
        super().__init__()
        self.began = time.time()
        self.enter_context(_default_logging())
        self.enter_context(_holding())

    def start(self, cache_dir: str | None, has_budget: bool = False) -> Device:
        self.enter_context(tensorflow_options())
        return current_device()

    def suit_step_size(self, step_bytes: int) -> None:
        self.enter_context(_freed_memory())


Process = CliProcess | LibraryProcess


class _Shared:
    """A setting of the process that lasts for as long as any call, on any thread, uses it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[None]]) -> None:
        self._setting, self._undo = setting, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


_freed_memory = _Shared(allocator.keeping_freed_memory)
_default_logging = _Shared(default_logging)
_holding = _Shared(holding)


@_Shared
@contextmanager
def ordered_sums() -> Iterator[None]:
    """Makes plain ops deterministic, and XLA's programs that are compiled meanwhile."""
    # TensorFlow exports only the function that turns this on.
    from tensorflow.python.framework import config

    was_on = config.is_op_determinism_enabled()
    config.enable_op_determinism()
    try:
        yield
    finally:
        if not was_on:
            config.disable_op_determinism()


@_Shared
@contextmanager
def tensorflow_options() -> Iterator[None]:
    """Sets the backend's graph options, and turns TensorFloat-32 off."""
    with paused_collector():
        import tensorflow as tf
    ours = current_backend().graph_options
    before = tf.config.optimizer.get_experimental_options()
    had_tf32 = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.optimizer.set_experimental_options(ours)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(had_tf32)
        tf.config.optimizer.set_experimental_options({key: before.get(key, False) for key in ours})


@contextmanager
def deferred_signals(owns_process: bool) -> Iterator[Callable[[], None]]:
    """Yields a function that raises `Interrupted` once a signal came.

    With `owns_process`, a second Ctrl-C ends the process. Without, it goes to the earlier handler,
    and a signal that came after the last check is raised at the end, so that it is not lost.
    """
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL if owns_process else previous[signal.SIGINT])

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    # A handler that native code installed could not be put back.
    previous = {
        number: signal.signal(number, note)
        for number in handled
        if signal.getsignal(number) is not None
    }
    try:
        yield check
        if not owns_process:
            check()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
