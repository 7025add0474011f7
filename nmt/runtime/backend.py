"""All that depends on the kind of device. Nothing else asks whether it is a CPU or a GPU."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nmt.runtime.cards import CARDS, MIB, Capability, card_name
from nmt.runtime.gpus import allocator_limit
from nmt.runtime.machine import host_memory, multiplies_bfloat16

MARGIN = 1.1  # the device's memory must hold an estimate times this


@dataclass(frozen=True)
class Backend:
    uses_host_memory: bool  # which it shares with other workers, exports and LoRA's merging
    compiles_by_parts: bool  # a step is a plain graph that calls compiled parts, not one program
    compiles_search: bool  # or else the host steers it, and waits for each token
    graph_options: dict[str, bool]  # for TensorFlow's graph rewriting
    runtime_bytes: int
    context_bytes: int  # taken before `Device.memory` is counted; a budget must hold them too
    compiler_bytes: int
    useful_tokens: Callable[[int], int]  # by the model's width; a larger micro-batch is no faster

    def inference_precision(self, training: str) -> str:
        """The precision in which a run validates. A CPU would only be slower in half precision."""
        return training if self.compiles_search else "float32"


# XLA does the matrix products, with its default settings: oneDNN gains 2% to 8%, and XLA's other
# back ends 4% at most. One micro-batch runs at a time, on all cores: two on threads gain 4%.
_CPU = Backend(
    uses_host_memory=True,
    compiles_by_parts=True,
    compiles_search=False,  # finished sentences leave the batch, and no shape costs a compile
    graph_options={"disable_meta_optimizer": True},  # seconds at each start, for no gain
    runtime_bytes=1000_000_000,  # TensorFlow, and the compiled programs, which layers share
    context_bytes=0,
    compiler_bytes=100_000_000,
    useful_tokens=lambda width: 4096 if width <= 128 else 2048,  # enough to hide a call's cost
)
_GPU = Backend(
    uses_host_memory=False,
    compiles_by_parts=False,  # one whole program spares it hundreds of small launches
    compiles_search=True,
    graph_options={},
    runtime_bytes=0,
    context_bytes=400 * MIB,  # CUDA's
    compiler_bytes=0,
    useful_tokens=lambda width: 32768,
)


@dataclass(frozen=True)
class Device:
    kind: str  # "CPU" or "GPU"
    memory: int  # bytes that a run may plan on
    card: str = ""  # a GPU's name
    capability: Capability = (0, 0)  # a GPU's generation

    @property
    def backend(self) -> Backend:
        return _GPU if self.kind == "GPU" else _CPU

    @property
    def name(self) -> str:
        return self.card or self.kind

    @property
    def fastest_precision(self) -> str:
        if self.kind == "CPU":
            return "bfloat16" if multiplies_bfloat16() else "float32"
        if self.capability >= (8, 0):
            return "bfloat16"
        return "float16" if self.capability >= (7, 0) else "float32"

    def memory_within(self, budget: int | None) -> int:
        """The bytes that a run may plan on, under `train.memory_budget`."""
        if budget is None:
            return self.memory
        return min(max(budget - self.backend.context_bytes, 0), self.memory)

    def shared_by(self, workers: int) -> "Device":
        """What each of one machine's workers gets."""
        if self.backend.uses_host_memory:
            return replace(self, memory=self.memory // workers)
        return self


def named_device(typed: str) -> Device:
    """A card from the table, to plan for one that is not in this machine."""
    name = card_name(typed)
    card = CARDS[name]
    return Device("GPU", card.available_bytes - _GPU.context_bytes, name, card.capability)


def current_backend() -> Backend:
    import tensorflow as tf

    return _GPU if tf.config.get_visible_devices("GPU") else _CPU


def current_device() -> Device:
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return Device("CPU", host_memory())
    facts = tf.config.experimental.get_device_details(gpus[0])  # another maker's has fewer
    name, capability = facts.get("device_name", ""), facts.get("compute_capability", (0, 0))
    return Device("GPU", allocator_limit(), name, capability)
