"""The machine: its cores, its memory, and this worker's place on it."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from nmt.runtime.slurm import current_step, is_one_of_several_tasks


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def multiplies_bfloat16() -> bool:
    with suppress(OSError):
        return "avx512_bf16" in Path("/proc/cpuinfo").read_text(errors="replace")
    return False


def local_place() -> tuple[int, int]:
    """Returns this worker's local rank, and the number of workers on its machine."""
    for prefix in ("HOROVOD_LOCAL", "OMPI_COMM_WORLD_LOCAL"):
        if f"{prefix}_RANK" in os.environ:
            return int(os.environ[f"{prefix}_RANK"]), int(os.environ.get(f"{prefix}_SIZE", 1))
    if is_one_of_several_tasks():
        step = current_step()
        return step.local_rank, step.tasks[step.node]
    return 0, 1


def is_one_of_several() -> bool:
    """True if a launcher started this process together with others."""
    sizes = (int(os.environ.get(key, 1)) for key in ("HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE"))
    return max(sizes) > 1 or is_one_of_several_tasks()


def host_memory() -> int:
    """Most of the machine's or the container's total, so that each start plans alike."""
    total = psutil.virtual_memory().total
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    return int(0.9 * total)
