"""The tasks that `srun` started together.

A batch script has SLURM_PROCID and SLURM_NTASKS too, so only the step's own variables count.
"""

import os
import re
from itertools import product
from typing import NamedTuple

from nmt.errors import UserError


class Step(NamedTuple):
    hosts: list[str]
    tasks: list[int]  # on each host
    node: int  # this task's host
    place: int  # on it


def is_one_of_several_tasks() -> bool:
    """Another launcher may itself have been started by `srun`; then its ranks are what counts."""
    has_launcher = any(key in os.environ for key in ("HOROVOD_RANK", "OMPI_COMM_WORLD_RANK"))
    return not has_launcher and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def current_step() -> Step:
    try:
        counts = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
        step = Step(
            _hosts(os.environ["SLURM_STEP_NODELIST"]),
            [int(count) for count, times in counts for _ in range(int(times or 1))],
            int(os.environ["SLURM_NODEID"]),
            int(os.environ["SLURM_LOCALID"]),
        )
        total = int(os.environ["SLURM_STEP_NUM_TASKS"])
        if len(step.hosts) != len(step.tasks) or sum(step.tasks) != total:
            raise ValueError("its hosts and its counts of tasks disagree")
    except (KeyError, ValueError) as error:
        raise UserError(
            f"srun's variables do not describe the job ({error}); start it with horovodrun"
        ) from None
    return step


def _hosts(compact: str) -> list[str]:
    """Spells out a list such as `gpu[08-10,12],login`."""
    hosts: list[str] = []
    for item in re.findall(r"(?:[^,\[]|\[[^]]*\])+", compact):
        parts = re.split(r"\[([^]]*)\]", item)
        choices = (_numbers(part) if index % 2 else [part] for index, part in enumerate(parts))
        hosts += map("".join, product(*choices))
    return hosts


def _numbers(ranges: str) -> list[str]:
    spans = (span.split("-") for span in ranges.split(","))
    return [str(n).zfill(len(s[0])) for s in spans for n in range(int(s[0]), int(s[-1]) + 1)]
