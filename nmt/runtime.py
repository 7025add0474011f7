"""The process and its machine: cores, memory, and a quiet start of TensorFlow."""

import gc
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from nmt.errors import UserError


class Device(NamedTuple):
    kind: str  # "CPU" or "GPU"
    memory: int  # bytes that a run may plan on


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def paused_collector() -> Iterator[None]:
    """Importing and tracing make millions of lasting objects, which it would keep scanning."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def quiet_tensorflow() -> Iterator[Any]:
    """Yields the module. Importing it, and what the caller first does with it, makes no noise."""
    verbose = logging.getLogger("nmt").isEnabledFor(logging.DEBUG)
    if not verbose:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _held_stderr(show=verbose):
        is_new = "tensorflow" not in sys.modules
        # Keras is a third of the import's time, and only its optimizers need it.
        with paused_collector(), _without("keras"):
            import tensorflow as tf

            if is_new:
                gc.freeze()  # modules last, so no collection need look at them
        if not verbose:
            tf.get_logger().setLevel(logging.ERROR)
        yield tf


def local_place() -> tuple[int, int]:
    """This worker's number on its machine and how many are there, as its launcher tells them."""
    for prefix in ("HOROVOD_LOCAL", "OMPI_COMM_WORLD_LOCAL"):
        if f"{prefix}_RANK" in os.environ:
            return int(os.environ[f"{prefix}_RANK"]), int(os.environ.get(f"{prefix}_SIZE", 1))
    return 0, 1


def start_tensorflow(
    intra_op_threads: int = 0, inter_op_threads: int = 0, eager: bool = False
) -> Device:
    place, workers = local_place()
    with quiet_tensorflow() as tf:
        gpus = tf.config.list_physical_devices("GPU")
        with suppress(RuntimeError):  # a caller has started TensorFlow already
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
            if len(gpus) >= workers > 1:
                tf.config.set_visible_devices(gpus[place], "GPU")
            tf.config.threading.set_intra_op_parallelism_threads(intra_op_threads)
            tf.config.threading.set_inter_op_parallelism_threads(inter_op_threads)
        if not gpus:  # rewriting graphs takes seconds, and makes ours no faster on a CPU
            tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        # Devices and XLA announce themselves on first use.
        tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.zeros([]))
    tf.config.run_functions_eagerly(eager)
    if 0 < len(gpus) < workers:
        raise UserError(
            f"{workers} workers need a GPU each, and {len(gpus)} are visible; use fewer"
        )
    return Device("GPU", _free_gpu_memory(place)) if gpus else Device("CPU", _host_memory())


@contextmanager
def _without(module: str) -> Iterator[None]:
    """Makes an optional import fail for a while."""
    if module in sys.modules:
        yield
        return
    sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[module]


@contextmanager
def _held_stderr(show: bool) -> Iterator[None]:
    """Native code writes past `sys.stderr`. What it wrote is shown only if the start fails."""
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


def _host_memory() -> int:
    """Most of the machine's or the container's total, so that each start plans alike."""
    total = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return int(0.9 * total)


@cache  # asked again, it would count our own pool as taken
def _free_gpu_memory(place: int) -> int:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    query = [
        "nvidia-smi",
        f"--id={visible.split(',')[place] if visible else place}",
        "--query-gpu=memory.free",
        "--format=csv,noheader,nounits",
    ]
    try:
        return int(subprocess.check_output(query, timeout=30, stderr=subprocess.DEVNULL)) * 2**20
    except (OSError, ValueError, subprocess.SubprocessError):
        return 2**40  # unknown: running out of memory will find the size
