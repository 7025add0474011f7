"""The machine's GPUs: which one is this worker's, its memory, and why one cannot be used."""

import ctypes
import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from nmt.console import warn
from nmt.errors import RunError, UserError
from nmt.runtime.cards import Capability

_COUNT = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_WSL_LIBRARIES = Path("/usr/lib/wsl/lib")  # where Windows puts its drivers' stubs
_MAY_LACK_KERNELS = (9, 0)  # TensorFlow's wheels have those of earlier generations
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


def require_gpus(count: int) -> None:
    found, reasons = _probe()
    if found < count:
        raise UserError(
            f"--num_gpus is {count}, but TensorFlow can use {found or 'none'}{reasons}\n"
            "Check the driver, the `gpu` extra and CUDA_VISIBLE_DEVICES. "
            "For workers on the CPU, pass --num_workers instead."
        )


def warn_of_unusable_card() -> None:
    import tensorflow as tf

    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not is_hidden and not tf.config.list_physical_devices("GPU") and _has_card():
        _, reasons = _probe()
        warn(
            "this machine has an NVIDIA card that TensorFlow cannot use, so training runs on the "
            f"CPU{reasons}\nCheck the driver and the `gpu` extra. "
            "To choose the CPU, set CUDA_VISIBLE_DEVICES=-1."
        )


@cache
def warn_of_missing_kernels(capability: Capability) -> None:
    """Passes on TensorFlow's own warning, which we hide with its log. Asking takes seconds."""
    if capability < _MAY_LACK_KERNELS:
        return
    if found := re.search("TensorFlow was not built with CUDA kernel binaries.*", _probe()[1]):
        warn(f"{found[0]} If they fail to load, this card needs a TensorFlow that is built for it.")


def own_gpu(visible: int, local_rank: int, workers: int) -> int:
    """The index of this worker's GPU. If it sees only one, `refuse_shared_gpus` checks that."""
    if 1 < visible < workers:
        raise UserError(f"{workers} workers need a GPU each, and {visible} are visible; use fewer")
    return local_rank if visible > 1 else 0


def gpu_identity() -> str | None:
    """The UUID of the only visible GPU, or of its MIG slice. Its number may be 0 for all ranks."""
    import tensorflow as tf

    if len(tf.config.list_physical_devices("GPU")) != 1:
        return None
    uuid = ctypes.create_string_buffer(16)
    with suppress(OSError, AttributeError):  # another maker's card
        if ctypes.CDLL("libcuda.so.1").cuDeviceGetUuid_v2(uuid, 0) == 0:
            return uuid.raw.hex()
    return None


def refuse_shared_gpus(identities: list[str | None]) -> None:
    for rank, identity in enumerate(identities):
        first = identities.index(identity)
        if identity and first != rank:
            raise UserError(
                f"ranks {first} and {rank} see only the same GPU, and need one each; "
                "use fewer workers, or make more GPUs visible"
            )


@cache
def allocator_limit(kind: str = "GPU") -> int:
    """The most that TensorFlow will hand out on this worker's device.

    Only a session's list of devices makes it public. A session shares the process's allocators.
    """
    import tensorflow as tf

    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        limits = [d.memory_limit_bytes for d in session.list_devices() if d.device_type == kind]
    if not limits or limits[0] <= 0:
        raise RunError(
            f"TensorFlow reports no free memory on the {kind}; end the programs that use it, "
            "or set CUDA_VISIBLE_DEVICES=-1 to use the CPU"
        )
    return int(limits[0])


def _has_card() -> bool:
    """True if the PCI bus has an NVIDIA card, with or without a driver, or WSL 2 has its driver."""
    for device in _PCI_DEVICES.glob("*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CLASS):
                return True
    return any(_WSL_LIBRARIES.glob("libcuda.so*"))  # its bus shows only a device of Microsoft's


def _probe() -> tuple[int, str]:
    """Counts GPUs in another process, to read the reasons from the log that ours hides."""
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    probe = subprocess.run(
        [sys.executable, "-P", "-c", _COUNT], env=environment, capture_output=True, text=True
    )
    reasons = dict.fromkeys(re.findall(r"(?im)\] (.*(?:cuda|cuinit|gpu).*)", probe.stderr))
    found = 0 if probe.returncode else int(probe.stdout.split()[-1])
    return found, "".join(f"\n  TensorFlow: {reason}" for reason in reasons)
