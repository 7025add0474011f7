"""What training minimises."""

from typing import NamedTuple

from nmt.config.schema import ParamsConfig


class Objective(NamedTuple):
    label_smoothing: float = 0
    rdrop: float = 0
    alignment_type: str | None = None
    alignment_weight: float = 1

    @classmethod
    def of(cls, params: ParamsConfig) -> "Objective":
        alignment = params.guided_alignment_type, params.guided_alignment_weight
        return cls(params.label_smoothing, params.rdrop, *alignment)
