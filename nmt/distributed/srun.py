"""Makes the tasks of `srun` ranks of Horovod. The first holds the rendezvous that Gloo needs."""

import os
import socket
import threading
import time
import zlib

import psutil

from nmt.distributed.launcher import meeting_variables, rendezvous_server
from nmt.errors import RunError
from nmt.runtime.slurm import current_step

_PORT = "HOROVOD_GLOO_RENDEZVOUS_PORT"


def meet(timeout: float) -> None:
    """Sets the variables that `horovodrun` would have, once the rendezvous is up."""
    from horovod.runner.common.util.hosts import HostInfo, get_host_assignments
    from horovod.runner.gloo_run import create_slot_env_vars

    hosts, tasks, node, local_rank = current_step()
    slots = get_host_assignments(list(map(HostInfo, hosts, tasks)), sum(tasks))
    slot = slots[sum(tasks[:node]) + local_rank]
    # The port is the same for a step's tasks, and below those that Linux hands out.
    step = f"{os.environ.get('SLURM_JOB_ID')}.{os.environ.get('SLURM_STEP_ID')}"
    port = int(os.environ.get(_PORT) or 20_000 + zlib.crc32(step.encode()) % 10_000)
    try:
        address, interface = _network(hosts, node, port)
        if slot.rank == 0:
            server = rendezvous_server(address, port, slots)
            threading.Thread(target=server.serve_forever, daemon=True).start()
        _wait_for(address, port, timeout)
    except OSError as error:
        raise RunError(
            f"rank {slot.rank} cannot meet the others at {hosts[0]}:{port} ({error}); check the "
            f"hosts' names and firewall, or choose another port with {_PORT}"
        ) from None
    os.environ.update(meeting_variables(address, port, interface) | create_slot_env_vars(slot))


def _network(hosts: list[str], node: int, port: int) -> tuple[str, str]:
    """The first host's address, and the interface by which this host reaches another."""
    chosen = os.environ.get("HOROVOD_GLOO_IFACE")
    if len(hosts) == 1:
        return "127.0.0.1", chosen or "lo"
    host = hosts[0] if node else hosts[1]
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((host, port))  # it sends nothing
        own = probe.getsockname()[0]
    first = socket.gethostbyname(hosts[0])
    if node == 0 and first.startswith("127."):  # as Debian resolves a host's own name
        first = own
    for name, addresses in psutil.net_if_addrs().items():
        if chosen or any(address.address == own for address in addresses):
            return first, chosen or name
    raise OSError(f"no interface has the address {own}; name one in HOROVOD_GLOO_IFACE")


def _wait_for(address: str, port: int, timeout: float) -> None:
    """Gloo itself gives up on a closed port at once."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return socket.create_connection((address, port), timeout).close()
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)
