"""Starts the workers of one machine, which listen on loopback only."""

import ctypes
import os
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

from nmt.console import log
from nmt.errors import UserError

_SECONDS_TO_FOLLOW = 8  # for the others to end by themselves, once one has failed
_PR_SET_PDEATHSIG = 1


def require_horovod() -> None:
    if not find_spec("horovod"):
        raise UserError(
            "several workers need Horovod, which pip alone cannot build for this TensorFlow; "
            "run: python -m nmt.distributed.install (add --nccl for GPUs)"
        )


def launch(command: Sequence[str], workers: int, use_gpus: bool = True) -> int:
    """Runs `command` as each rank, and returns the exit status of the first to fail."""
    require_horovod()
    from horovod.runner.common.util.hosts import get_host_assignments, parse_hosts
    from horovod.runner.gloo_run import create_slot_env_vars

    slots = get_host_assignments(parse_hosts(f"localhost:{workers}"), workers)
    with rendezvous_server("127.0.0.1", 0, slots) as server:
        shared = meeting_variables("127.0.0.1", server.server_address[1], "lo")
        if not use_gpus:
            shared["CUDA_VISIBLE_DEVICES"] = ""
        processes = [
            subprocess.Popen(
                command,
                env=os.environ | shared | create_slot_env_vars(slot),
                stdin=subprocess.DEVNULL,
                start_new_session=True,  # so that each gets Ctrl-C once, from us
                preexec_fn=partial(_prepare_worker, _cores(slot.rank, workers)),
            )
            for slot in slots
        ]
        # Only now, as `preexec_fn` is unsafe beside threads.
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def pass_on(number: int, _: object) -> None:
            for process in processes:
                process.send_signal(number)

        previous = {n: signal.signal(n, pass_on) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            return _supervise(processes)
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
            for process in processes:
                process.kill()
                process.wait()
            server.shutdown()


def meeting_variables(address: str, port: int, interface: str) -> dict[str, str]:
    """What `horovodrun` would set for every rank, except for NCCL's interface."""
    from horovod.runner.gloo_run import create_run_env_vars

    variables = create_run_env_vars(address, [interface], str(port))
    del variables["NCCL_SOCKET_IFNAME"]  # between hosts, NCCL may know a faster network
    # NCCL avoids loopback unless it is told, and takes a name without `=` for a prefix.
    return variables | ({"NCCL_SOCKET_IFNAME": "=lo"} if interface == "lo" else {})


def rendezvous_server(address: str, port: int, slots: list[Any]) -> Any:
    """The key-value store through which Gloo's ranks find each other."""
    from horovod.runner.http.http_server import RendezvousHandler, RendezvousHTTPServer

    server = RendezvousHTTPServer((address, port), RendezvousHandler, 0)
    server.init(slots)
    server.daemon_threads = True
    server.handle_error = lambda *_: None  # a worker hung up
    return server


def _cores(rank: int, workers: int) -> list[int]:
    """Equal shares, since thread counts decide how sums round. Too few cores are shared by all."""
    cores = sorted(os.sched_getaffinity(0))
    each = len(cores) // workers
    return cores[rank * each : (rank + 1) * each] or cores


def _prepare_worker(cores: list[int]) -> None:
    os.sched_setaffinity(0, cores)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # never outlive the launcher


def _supervise(processes: list[subprocess.Popen[bytes]]) -> int:
    """Waits for all workers, or briefly once one has failed. Returns that one's exit status."""
    failure, deadline = 0, float("inf")
    while time.monotonic() < deadline:
        statuses = [process.poll() for process in processes]
        for rank, status in enumerate(statuses):
            if status and not failure:
                failure, deadline = status, time.monotonic() + _SECONDS_TO_FOLLOW
                if status < 0:
                    name = signal.Signals(-status).name
                    hint = " (by the system, if memory ran out)" if name == "SIGKILL" else ""
                    log.critical("rank %d was killed by %s%s", rank, name, hint)
        if None not in statuses:
            break
        time.sleep(0.05)
    return 128 - failure if failure < 0 else failure
