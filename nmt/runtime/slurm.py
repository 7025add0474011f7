"""The tasks that `srun` started together.

A batch script has SLURM_PROCID and SLURM_NTASKS too, so only the step's own variables count.
"""

import os
import re
from typing import NamedTuple

from nmt.errors import UserError


class Step(NamedTuple):
    hosts: list[str]
    tasks: list[int]  # on each host
    node: int  # the index of this task's host
    local_rank: int


def is_one_of_several_tasks() -> bool:
    """Another launcher may itself have been started by `srun`; then its ranks are what counts."""
    has_launcher = any(key in os.environ for key in ("HOROVOD_RANK", "OMPI_COMM_WORLD_RANK"))
    return not has_launcher and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1


def current_step() -> Step:
    try:
        # A list such as `2(x3),1`.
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
    """Spells out a list such as `gpu[08-10,12],login`, in its order, which the counts follow.

    It is expanded as the shell's `{gpu{{08..10},12},login}`. Libraries for host lists sort them,
    and `scontrol` is missing in most containers.
    """
    import bracex

    ranges = re.sub(r"(\d+)-(\d+)(?=[^[]*\])", r"{\1..\2}", compact)
    pattern = "{" + ranges.replace("[", "{").replace("]", "}") + "}"
    # Braces around a single choice are left in.
    return [re.sub("[{}]", "", host) for host in bracex.expand(pattern, limit=0)]
