"""OLD: until its callers have moved to `engines/batcher.py`."""

from typing import NamedTuple

from nmt.config.schema import Batching


class Batcher(NamedTuple):
    config: Batching
    allowance: int
