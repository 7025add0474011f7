"""NVIDIA cards by name, to plan for one that is not in this machine."""

import re
from typing import NamedTuple

from nmt.errors import UserError

MIB = 2**20
Capability = tuple[int, int]


class Card(NamedTuple):
    mebibytes: int  # where a card comes in several sizes, the smallest common one
    capability: Capability

    @property
    def available_bytes(self) -> int:
        """TensorFlow leaves some of the memory to CUDA's libraries."""
        major, _ = self.capability
        withheld = 500 if major < 7 else {7: 1050, 8: 1536}.get(major, 1800)
        return (self.mebibytes - withheld) * MIB


CARDS = {
    "gtx1080ti": Card(11264, (6, 1)),
    "gtx1650": Card(4096, (7, 5)),
    "rtx2060": Card(6144, (7, 5)),
    "rtx3050": Card(4096, (8, 6)),
    "rtx3060": Card(12288, (8, 6)),
    "rtx3090": Card(24576, (8, 6)),
    "rtx4060": Card(8192, (8, 9)),
    "rtx4090": Card(24564, (8, 9)),
    "rtx5060": Card(8151, (12, 0)),
    "rtx5070": Card(12227, (12, 0)),
    "rtx5080": Card(16303, (12, 0)),
    "rtx5090": Card(32607, (12, 0)),
    "v100": Card(16384, (7, 0)),
    "t4": Card(15360, (7, 5)),
    "l4": Card(23034, (8, 9)),
    "a100": Card(40960, (8, 0)),
    "h100": Card(81559, (9, 0)),
}


def card_name(typed: str) -> str:
    """Takes `NVIDIA GeForce RTX 3060` as well as `rtx3060`."""
    name = re.sub(r"nvidia|geforce|tesla|[\s_-]", "", str(typed).lower())
    if name not in CARDS:
        raise UserError(
            f"device: there is no card {typed!r} in the list; choose from {', '.join(CARDS)}. "
            "For another, name a larger card of its generation, and set train.memory_budget"
        )
    return name
