"""Starts TensorFlow in a process that is ours: quietly, and with our settings."""

import gc
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nmt.runtime.backend import Device, current_backend, current_device
from nmt.runtime.gpus import own_gpu, warn_of_missing_kernels
from nmt.runtime.machine import local_place


def start_tensorflow(
    intra_op_threads: int = 0, inter_op_threads: int = 0, eager: bool = False
) -> Device:
    local_rank, workers = local_place()
    with quiet_tensorflow() as tf:
        gpus = tf.config.list_physical_devices("GPU")
        own = own_gpu(len(gpus), local_rank, workers)
        with suppress(RuntimeError):  # a caller has started TensorFlow already
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            if gpus and workers > 1:
                tf.config.set_visible_devices(gpus[own], "GPU")
            tf.config.threading.set_intra_op_parallelism_threads(intra_op_threads)
            tf.config.threading.set_inter_op_parallelism_threads(inter_op_threads)
        tf.config.optimizer.set_experimental_options(current_backend().graph_options)
        tf.config.experimental.enable_tensor_float_32_execution(False)  # it keeps only 10 bits
    if gpus:  # before any kernel runs, which may then take long or fail
        facts = tf.config.experimental.get_device_details(gpus[own])
        warn_of_missing_kernels(facts.get("compute_capability", (0, 0)))
    with quiet_tensorflow():
        # Devices and XLA announce themselves on first use.
        tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.zeros([]))
        device = current_device()
    tf.config.run_functions_eagerly(eager)
    return device


@contextmanager
def quiet_tensorflow() -> Iterator[Any]:
    """Yields the module. Importing it, and what the caller first does with it, makes no noise."""
    verbose = hush_native_logs()
    with held_stderr(show=verbose):
        is_new = "tensorflow" not in sys.modules
        with paused_collector():
            import tensorflow as tf

            if is_new:
                gc.freeze()  # modules last, so no collection need look at them
        if not verbose:
            tf.get_logger().setLevel(logging.ERROR)
        yield tf


def hush_native_logs() -> bool:
    """Hides TensorFlow's own logs, unless the log level is DEBUG. Returns True if it is."""
    verbose = logging.getLogger("nmt").isEnabledFor(logging.DEBUG)
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    return verbose


@contextmanager
def paused_collector() -> Iterator[None]:
    """Pauses garbage collection: importing and tracing make millions of objects that last."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def held_stderr(show: bool = False) -> Iterator[None]:
    """Holds back what native code writes to standard error, and shows it only after a failure."""
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            show = True
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
            if show:
                held.seek(0)
                sys.stderr.write(held.read().decode(errors="replace"))
