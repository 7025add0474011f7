"""The size of an update, and the updates between evaluations. Neither is left to the hardware."""

from typing import Any

from nmt.config.model import Architecture
from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.optim.traits import traits
from nmt.planning.recipes.corpus_size import Defaults

EVALUATION_INTERVAL: Defaults = {"eval": {"steps": 5000}}
_TOKENS_PER_PAIR = 32  # turns the default update into a number of pairs


def update_size(
    config: RunConfig,
    architecture: Architecture,
    saved_config: dict[str, Any],
    workers: int = 1,
    default_tokens: int | None = None,
) -> Defaults:
    """`saved_config` is the resumed run's, or empty."""
    train, accumulation = config.train, config.params.micro_batches
    saved = saved_config.get("train", {})
    has_size = train.batch_size or train.effective_batch_size
    default_type = "examples" if has_size else "tokens"
    batch_type = train.batch_type or saved.get("batch_type") or default_type
    if traits(config.params).searches_line:
        return {"train": {"batch_type": batch_type}}
    default = default_tokens or min(max(16 * architecture.num_units, 2048), 16384)
    if batch_type == "examples":
        default //= _TOKENS_PER_PAIR
    implied = (train.batch_size * workers if train.batch_size else default) * accumulation
    size = implied
    if train.effective_batch_size:
        size = train.effective_batch_size
    elif saved.get("batch_type") == batch_type:
        size = saved.get("effective_batch_size", size)
    is_new = config.params.gradients_accum != saved_config.get("params", {}).get("gradients_accum")
    if accumulation > 1 and size != implied and (train.effective_batch_size or is_new):
        warn(f"params.gradients_accum has no effect: train.effective_batch_size is {size}")
    return {"train": {"batch_type": batch_type, "effective_batch_size": size}}
