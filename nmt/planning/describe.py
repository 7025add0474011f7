"""The plan, in words."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from nmt.config.resolver import Setting
from nmt.console import counted
from nmt.model.family import best_precision
from nmt.optim.traits import traits
from nmt.planning.describe_data import Lines, data_lines, stage_lines
from nmt.planning.duration import expected_seconds
from nmt.planning.micro_batches import micro_batches
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing, gigabytes
from nmt.runtime.backend import Device


def table(lines: Lines) -> str:
    return "\n".join(f"{label:<14}{text}" for label, text in lines)


def overview(plan: Plan, sizing: Sizing, device: Device) -> Lines:
    """What `train` prints before step 1."""
    yield from data_lines(plan)
    yield from _model(plan)
    yield from _update(plan, sizing)
    yield from _optimizer(plan, device)
    memory = f"about {gigabytes(sizing.total)} of {gigabytes(sizing.limit)} on the {device.name}"
    yield "Memory", memory
    yield "Length", _length(plan)
    if plan.last_step and plan.last_step > plan.start.step:
        yield "Time", _time(plan, plan.last_step - plan.start.step, device)
    if stopping := plan.config.eval.early_stopping:
        yield "Early stop", f"after {stopping.steps} evaluations without a better {stopping.metric}"
    if len(plan.stage_schedule.stages) > 1:
        yield from stage_lines(plan, sizing)

    if plan.resumed:
        yield "Resuming", str(plan.resumed.path)
        for change in plan.changes:
            yield "Changed", change
    elif plan.initial:
        yield "Starting from", f"the weights of {plan.initial.path}"
    if plan.hub_name:
        yield "Hub model", plan.hub_name


def details(plan: Plan, sizing: Sizing, variables: bool) -> Lines:
    """What `check` prints besides. `variables` lists all weights, and not only the frozen."""
    parts = (f"{name:<16}{size / 1e6:>9,.0f} MB" for name, size in sizing.parts.items())
    yield from _under("Memory parts", parts)
    if not traits(plan.config.params).searches_line:
        yield from _under("Learning rate", _rate_curve(plan))
    yield from _under("Settings", map(_setting, plan.settings))

    weights = {name: f"{name} {list(shape)}" for name, shape in plan.layout.shapes.items()}
    if variables:
        marked = (f"{text} frozen" if n in plan.frozen else text for n, text in weights.items())
        yield from _under("Variables", marked)
    else:
        yield from _under("Frozen", (text for n, text in weights.items() if n in plan.frozen))


def _under(label: str, texts: Iterable[str]) -> Lines:
    """Only the first line has the label."""
    return zip(chain([label], repeat("")), texts, strict=False)


def _setting(setting: Setting) -> str:
    text = f"{setting.key}: {json.dumps(setting.value, ensure_ascii=False)}"
    return f"{text:<52} from {setting.origin}"


def _model(plan: Plan) -> Lines:
    layout, shape = plan.layout, plan.layout.config
    size = f"{shape.encoder_layers}+{shape.decoder_layers} layers, width {shape.num_units}"
    norm = "pre-norm" if shape.pre_norm else "post-norm"
    yield "Model", f"{size}, {shape.num_heads} heads, FFN {shape.ffn_inner_dim}, {norm}"

    sizes = {name: math.prod(dimensions) for name, dimensions in layout.shapes.items()}
    trained = sum(
        math.prod(s) for n, s in plan.trained_layout.shapes.items() if n not in plan.frozen
    )
    frozen = sum(sizes.values()) - trained
    form = plan.config.train.frozen_precision
    held = f", held as {form}" if plan.frozen and form != "float32" else ""
    yield "Parameters", f"{trained:,} trainable, {frozen:,} frozen{held}"
    lora = layout.adapters
    if lora.kernels:
        yield "LoRA", f"rank {lora.rank}, scale {lora.scale:g}, on {len(lora.kernels)} kernels"

    if plan.config.train.init_from:
        listed, pieces = plan.trained_layout.target_vocabulary_size, layout.target_vocabulary_size
        own = f"corpus: trains {listed:,} of {pieces:,} pieces, and validates with all"
        yield "Softmax", own if plan.shortlist else f"full: trains all {pieces:,} pieces"
    if plan.caches_encoder:
        yield "Encoder", "frozen, so its outputs are kept in the cache"

    roles = {
        "source": layout.embedding("source"),
        "target": layout.embedding("target"),
        "output": layout.output_matrix,
    }
    for name in dict.fromkeys(roles.values()):
        tied = [role for role in roles if roles[role] == name]
        if len(tied) > 1:
            state = "frozen" if name in plan.frozen else "trained"
            yield "Tied", f"{name} serves {', '.join(tied)}, and is {state}"


def _update(plan: Plan, sizing: Sizing) -> Lines:
    stream, length = plan.stream, plan.stream.shape.target
    rows = stream.rows_per_update
    count = counted(math.ceil(rows / plan.workers / sizing.rows), "micro-batch", "micro-batches")
    split = f"{count} of {sizing.rows * length:,} tokens × {counted(plan.workers, 'worker')}"
    if stream.by_tokens:
        yield "Update", f"{split} = {rows * length:,} tokens per update ({rows} rows of {length})"
    else:
        yield "Update", f"{stream.size:,} pairs per update, in about {split}"

    if len(stream.shapes) > 1:
        recompute = plan.config.train.recompute
        sizes = micro_batches(
            stream, plan.trained_layout, recompute, plan.frozen, sizing.rows, plan.workers
        )
        texts = (
            f"of {size.shape.target} tokens hold {size.share:.0%} of the text, "
            f"{size.rows} to a micro-batch"
            for size in sizes
        )
        yield from _under("Rows", texts)
    if plan.backups:
        shares = f"the first {plan.workers - plan.backups} workers' shares"
        yield "Backups", f"an update takes {shares}; the run is not repeatable"


def _optimizer(plan: Plan, device: Device) -> Lines:
    params, precision = plan.stage_params, plan.config.train.precision
    parts = [str(params.optimizer)]
    if params.learning_rate is not None:
        parts.append(f"rate {params.learning_rate:g}")
    parts.append(params.decay_type or "no decay")
    parts.append(f"{precision} (auto)" if plan.auto_precision else precision)
    yield "Optimizer", ", ".join(parts)

    best = best_precision(device, plan.layout.config)
    if precision == "float32" and best != precision and not plan.auto_precision:
        yield "Advice", f"train.precision: auto would use {best} here, which is faster"


def _length(plan: Plan) -> str:
    train, steps = plan.config.train, plan.last_step
    if train.stages:
        most = f"up to {steps:,} updates" if steps else "until it stops"
        return f"{most}, in {len(train.stages)} stages"
    if not steps:
        return "until it is stopped (no train.max_step or max_epochs)"
    passes = steps * plan.stream.pairs_per_update / plan.stream.mixture.pairs_per_pass
    about = "" if steps == train.max_step else "about "
    return f"{about}{steps:,} updates, {min(passes, train.passes or passes):.1f} passes"


def _time(plan: Plan, steps: int, device: Device) -> str:
    if device.kind != "CPU" or traits(plan.config.params).searches_line:
        return "not estimated; the log gives the time left as the run goes"
    minutes = expected_seconds(plan, steps) / 60
    amount, unit = (minutes, "minute") if minutes < 120 else (minutes / 60, "hour")
    return f"roughly {counted(max(round(float(f'{amount:.2g}')), 1), unit)} on this CPU"


def _rate_curve(plan: Plan) -> Iterator[str]:
    from nmt.optim.learning_rate import learning_rate_schedule  # needs TensorFlow

    stages = plan.stage_schedule
    starts = [stages.start_of(number) for number in range(len(stages.stages))]

    def rate_at(step: int) -> float:
        number = sum(start is not None and start <= step for start in starts) - 1
        params = stages.params(number, plan.config.params, plan.layout.config.num_units)
        schedule = learning_rate_schedule(params, stages.schedule_end(number, plan.last_step))
        return float(schedule(step))

    shares = [0, 0.01, 0.03, *(tenth / 10 for tenth in range(1, 11))]
    steps = [max(1, round((plan.last_step or 100_000) * share)) for share in shares]
    rates = {step: rate_at(step - 1) for step in steps}
    for step, rate in rates.items():
        bar = "#" * round(30 * rate / (max(rates.values()) or 1))
        yield f"step {step:>9,}  {rate:.2e}  {bar}"
