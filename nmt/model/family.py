"""A model's family. Checkpoints do not store it, but it follows from the position encoding."""

from nmt.config.model import Architecture
from nmt.runtime.backend import Device


def family_name(architecture: Architecture) -> str:
    """`t5`, `marian`, `m2m100` (NLLB too), or `opennmt`, as our own models are."""
    if architecture.position_buckets:
        return "t5"
    return architecture.position_encoding if architecture.has_sinusoids else "opennmt"


def best_precision(device: Device, architecture: Architecture) -> str:
    """The fastest precision on `device` that the model does not overflow in."""
    overflows = device.fastest_precision == "float16" and family_name(architecture) == "t5"
    return "float32" if overflows else device.fastest_precision
