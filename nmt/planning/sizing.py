"""Picks the micro-batch that fits the device."""

import math
from bisect import bisect_left
from dataclasses import dataclass, field

from nmt.config.schema import RunConfig
from nmt.console import warn
from nmt.errors import UserError
from nmt.optim.traits import traits
from nmt.planning.estimate import Estimate
from nmt.planning.micro_batches import micro_batches
from nmt.planning.plan import Plan
from nmt.runtime.backend import MARGIN, Device


@dataclass(frozen=True)
class Sizing:
    rows: int  # of a micro-batch
    parts: dict[str, int]  # bytes
    limit: int
    weight_copies: int  # bytes that validation takes, whatever its batch
    later_stages: dict[int, int] = field(default_factory=dict)  # the total of each

    @property
    def total(self) -> int:
        return sum(self.parts.values())

    @property
    def evaluation_allowance(self) -> int:
        """The bytes that evaluation may take. It reuses the room that only updates need."""
        lasting = self.total - sum(self.parts[n] for n in ("activations", "workspace", "gradients"))
        return int(self.limit / MARGIN) - lasting - self.weight_copies


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def choose_sizing(plan: Plan, stage: int, device: Device, decoded_length: int = 0) -> Sizing:
    """`decoded_length` is that of the longest source which a compiled search will translate."""
    config, layout, workers = plan.config, plan.trained_layout, plan.workers
    stream, frozen = plan.stream_of(stage), plan.frozen_by_stage[stage]
    train, limit = config.train, device.memory_within(config.train.memory_budget)
    estimate = Estimate(plan, frozen, device.backend)
    copies = estimate.validation_copies if decoded_length or plan.shortlist else 0

    def sized(rows: int, room: float = 0) -> Sizing:
        batches = micro_batches(stream, layout, train.recompute, frozen, rows, workers)
        return Sizing(rows, estimate.parts(batches, decoded_length, int(room)), limit, copies)

    def is_too_many(rows: int) -> bool:
        return sized(rows).total * MARGIN > limit

    if is_too_many(1):
        raise UserError(_too_small(config, sized(1), device))
    if train.batch_size is None:
        useful = device.backend.useful_tokens(layout.config.num_units) // stream.shape.target
        rows = bisect_left(range(1, max(1, useful) + 1), True, key=is_too_many)
    elif train.batch_type == "tokens":
        rows = max(1, train.batch_size // stream.shape.target)
        if train.batch_size < stream.shape.target:
            warn(f"train.batch_size is raised to one row, of {stream.shape.target} tokens")
    else:
        rows = stream.rows_for_pairs(train.batch_size)
    rows, share = min(rows, stream.rows_per_update), math.ceil(stream.rows_per_update / workers)
    if config.params.gradient_reduction != "v1_sum":
        rows = evened(rows, share)
    elif stream.by_tokens and train.batch_size:  # their number scales the sum, so it must be v1's
        rows = math.ceil(stream.rows_per_update / math.ceil(stream.size / train.batch_size))
    if train.batch_size and is_too_many(rows):
        message = (
            f"train.batch_size: {train.batch_size} needs {gigabytes(sized(rows).total * MARGIN)}, "
            f"and there is {gigabytes(limit)}; set it to auto, which gives the same updates"
        )
        if train.memory_budget:
            raise UserError(message)
        warn(message)
    return sized(rows, limit / MARGIN)


def evened(rows: int, update_rows: int) -> int:
    """The smallest micro-batch that cuts an update into as many parts as `rows` does."""
    return math.ceil(update_rows / math.ceil(update_rows / rows))


def _too_small(config: RunConfig, smallest: Sizing, device: Device) -> str:
    parts, train, params, helps = smallest.parts, config.train, config.params, []
    if traits(params).searches_line:
        helps.append("a lower optimizer_params.maxcor")
    elif parts["optimizer state"] > parts["weights"] / 4:
        helps.append(f"optimizer: Adafactor (saves up to {gigabytes(parts['optimizer state'])})")
    if parts["gradients"] < parts["weights"] / 2 and train.frozen_precision != "int8":
        helps.append("train.frozen_precision: int8")
    if train.init_from and not params.lora:
        helps.append("params.lora with train.frozen_precision: int8")
    if not device.backend.compiles_by_parts:  # neither shrinks a CPU's step
        if train.precision == "float32" and device.fastest_precision != "float32":
            helps.append("train.precision: auto")
        if parts["workspace"] and params.beam_width > 1:  # validation may set the peak
            helps.append("params.beam_width: 1")
    if not train.recompute:
        helps.append("train.recompute: true")
    if not params.lora:
        helps.append("params.freeze_variables")
    helps += ["lower maximum lengths", "a smaller model or vocabulary"]
    owner = f"the {device.name} has"
    if smallest.limit < device.memory:
        owner = f"train.memory_budget {'leaves' if device.backend.context_bytes else 'is'}"
    return (
        f"{owner} {gigabytes(smallest.limit)}, "
        f"but the smallest micro-batch needs {gigabytes(smallest.total * MARGIN)} with its margin "
        f"({', '.join(f'{name} {gigabytes(size)}' for name, size in parts.items())}). "
        f"What would help: more memory, {', '.join(helps)}"
    )
