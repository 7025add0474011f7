"""All that depends on the kind of device. Nothing else asks whether it is a CPU or a GPU."""

from collections.abc import Callable
from typing import NamedTuple

from nmt.runtime.cards import CARDS, MIB, Capability, card_name
from nmt.runtime.gpus import allocator_limit
from nmt.runtime.machine import host_memory, multiplies_bfloat16

MARGIN = 1.1  # the device's memory must hold an estimate times this


class Backend(NamedTuple):
    kind: str
    memory: Callable[[], int]  # bytes that a run may plan on
    uses_host_memory: bool  # which it shares with other workers, exports and LoRA's merging
    compiles_by_parts: bool
    compiles_search: bool  # or else the host steers it, and waits for each token
    graph_options: dict[str, bool]
    runtime_bytes: int
    context_bytes: int  # taken before `memory` is counted; a budget must hold them too
    compiler_bytes: int
    useful_tokens: Callable[[int], int]  # by the model's width; a larger micro-batch is no faster


_CPU = Backend(
    "CPU",
    host_memory,
    uses_host_memory=True,
    compiles_by_parts=True,
    compiles_search=False,  # finished sentences leave the batch, and no shape costs a compile
    graph_options={"disable_meta_optimizer": True},  # it takes seconds, and gains nothing
    runtime_bytes=1000_000_000,  # TensorFlow, and the compiled programs, which layers share
    context_bytes=0,
    compiler_bytes=100_000_000,
    useful_tokens=lambda width: 4096 if width <= 128 else 2048,  # enough to hide a call's cost
)
_GPU = Backend(
    "GPU",
    allocator_limit,
    uses_host_memory=False,
    compiles_by_parts=False,  # one whole program spares it hundreds of small launches
    compiles_search=True,
    graph_options={},
    runtime_bytes=0,
    context_bytes=400 * MIB,  # CUDA's
    compiler_bytes=0,
    useful_tokens=lambda width: 32768,
)


class Device(NamedTuple):
    kind: str  # "CPU" or "GPU"
    memory: int  # bytes that a run may plan on

    @property
    def backend(self) -> Backend:
        return _GPU if self.kind == _GPU.kind else _CPU

    @property
    def name(self) -> str:
        return self.kind

    @property
    def fastest_precision(self) -> str:
        return "bfloat16" if multiplies_bfloat16() else "float32"

    def memory_within(self, budget: int | None) -> int:
        """The bytes that a run may plan on, under `train.memory_budget`."""
        if budget is None:
            return self.memory
        return min(max(budget - self.backend.context_bytes, 0), self.memory)

    def shared_by(self, workers: int) -> "Device":
        """What each of one machine's workers gets."""
        return Device(self.kind, self.memory // workers) if self.backend.uses_host_memory else self


class _Gpu(Device):
    def __new__(cls, name: str, memory: int, capability: Capability) -> "_Gpu":
        return super().__new__(cls, _GPU.kind, memory)

    def __init__(self, name: str, memory: int, capability: Capability) -> None:
        self._name, self._capability = name, capability

    @property
    def name(self) -> str:
        return self._name

    @property
    def fastest_precision(self) -> str:
        major = self._capability[0]
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"


def named_device(typed: str) -> Device:
    card = CARDS[name := card_name(typed)]
    return _Gpu(name, card.available_bytes - _GPU.context_bytes, card.capability)


def current_backend() -> Backend:
    import tensorflow as tf

    return _GPU if tf.config.get_visible_devices("GPU") else _CPU


def current_device() -> Device:
    import tensorflow as tf

    if not (gpus := tf.config.get_visible_devices("GPU")):
        return Device(_CPU.kind, _CPU.memory())
    facts = tf.config.experimental.get_device_details(gpus[0])  # another maker's has fewer
    return _Gpu(
        facts.get("device_name", _GPU.kind), _GPU.memory(), facts.get("compute_capability", (0, 0))
    )
