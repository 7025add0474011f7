"""The process, its machine, and one `Backend` for each kind of device."""

from nmt.runtime.backend import Device
from nmt.runtime.machine import local_place, usable_cores
from nmt.runtime.start import paused_collector, quiet_tensorflow, start_tensorflow

__all__ = [
    "Device",
    "local_place",
    "paused_collector",
    "quiet_tensorflow",
    "start_tensorflow",
    "usable_cores",
]
