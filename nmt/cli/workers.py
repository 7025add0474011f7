"""`--num_workers` and `--horovod`: whether this process works alone, launches, or is one rank."""

import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from nmt.config.schema import RunConfig
from nmt.distributed.launcher import launch, require_horovod
from nmt.distributed.srun import meet
from nmt.distributed.team import Team
from nmt.errors import Interrupted, RunError, UserError, WorkersFailed
from nmt.optim.options import ParameterError
from nmt.runtime.machine import is_one_of_several, local_place, usable_cores
from nmt.runtime.process import CliProcess
from nmt.runtime.slurm import is_one_of_several_tasks


def process_of(flags: Namespace) -> CliProcess:
    threads = flags.intra_op_parallelism_threads
    if not threads and getattr(flags, "horovod", False) and usable_cores() == os.cpu_count():
        threads = max(usable_cores() // local_place()[1], 1)  # no launcher has pinned this rank
    return CliProcess(threads, flags.inter_op_parallelism_threads, flags.eager_execution)


def run_workers(work: Callable[[Team], None], config: RunConfig, flags: Namespace) -> None:
    if flags.horovod:
        _be_a_rank(work, config, flags)
    elif is_one_of_several():
        raise UserError("this process is one of several ranks; add --horovod")
    elif flags.num_workers > 1:
        command = [sys.executable, "-P", "-m", "nmt", *flags.arguments, "--horovod"]
        if status := launch(command, flags.num_workers):
            raise WorkersFailed(status)
    else:
        work(Team())


def _be_a_rank(work: Callable[[Team], None], config: RunConfig, flags: Namespace) -> None:
    require_horovod()
    # Horovod shares its C++ symbols with all that loads later, and they make CTranslate2 abort.
    # Whether the run exports to it shows only later, when its stored keys are read.
    with suppress(ImportError):
        import_module("ctranslate2")
    if is_one_of_several_tasks():
        meet(max(config.train.worker_timeout, 120))
    device = process_of(flags).start(config.data.cache_dir, bool(config.train.memory_budget))
    from nmt.distributed.horovod_team import HorovodTeam

    team = HorovodTeam(config.train.worker_timeout, has_gpu=not device.backend.uses_host_memory)

    def refuse_size() -> None:
        raise UserError(f"--num_workers contradicts Horovod's {team.size} ranks; remove it")

    try:
        if team.size == 1 and int(os.environ.get("OMPI_COMM_WORLD_SIZE", 1)) > 1:
            raise UserError("this Horovod was built without MPI; start the job with horovodrun")
        if flags.num_workers not in (1, team.size):
            team.together(refuse_size)
        work(team)
    except Interrupted:
        raise
    except (UserError, RunError, ParameterError, OSError) as error:
        team.leave(error)
    except Exception as error:
        traceback.print_exc()
        team.leave(error)
    finally:
        team.watchdog.stop()
