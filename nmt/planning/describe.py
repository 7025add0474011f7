"""The plan, in words."""

import json
import math
from typing import Any

from nmt.model.family import best_precision
from nmt.optim.traits import traits
from nmt.planning.describe_data import Lines, data_lines, stage_lines
from nmt.planning.micro_batches import micro_batches
from nmt.planning.plan import Plan
from nmt.planning.sizing import Sizing, gigabytes
from nmt.runtime import Device


def table(lines: Lines) -> str:
    return "\n".join(f"{label:<14}{text}" for label, text in lines)


def overview(plan: Plan, sizing: Sizing, device: Device) -> Lines:
    yield from data_lines(plan)
    yield from _model(plan)
    yield "Update", _update(plan, sizing)
    if len(plan.stream.shapes) > 1:
        model = plan.layout, plan.config.train.recompute, plan.frozen
        for index, size in enumerate(micro_batches(plan.stream, *model, sizing.rows, plan.workers)):
            yield (
                "" if index else "Rows",
                f"of {size.shape.target} tokens hold {size.share:.0%} of the text, "
                f"{size.rows} to a micro-batch",
            )
    if plan.backups:
        first = plan.workers - plan.backups
        yield (
            "Backups",
            f"an update takes the first {first} workers' shares; the run is not repeatable",
        )
    params, train = plan.stage_params, plan.config.train
    rate = "" if params.learning_rate is None else f", rate {params.learning_rate:g}"
    precision, best = train.precision, best_precision(device, plan.layout.config)
    yield (
        "Optimizer",
        f"{params.optimizer}{rate}, {params.decay_type or 'no decay'}, {precision}"
        + " (auto)" * bool(plan.auto_precision),
    )
    if precision == "float32" != best and not plan.auto_precision:
        yield "Advice", f"train.precision: auto would use {best} here, which is faster"
    yield (
        "Memory",
        f"about {gigabytes(sizing.total)} of {gigabytes(sizing.limit)} on the {device.name}",
    )
    if plan.config.train.stages:
        most = f"up to {plan.last_step:,} updates" if plan.last_step else "until it stops"
        yield "Length", f"{most}, in {len(plan.stage_schedule.stages)} stages"
    elif plan.last_step:
        passes = plan.last_step * plan.stream.pairs_per_update / plan.stream.mixture.pairs_per_pass
        about = "about " * (plan.last_step != train.max_step)
        yield (
            "Length",
            f"{about}{plan.last_step:,} updates, {min(passes, train.passes or passes):.1f} passes",
        )
    else:
        yield "Length", "until it is stopped (no train.max_step or max_epochs)"
    if stopping := plan.config.eval.early_stopping:
        yield "Early stop", f"after {stopping.steps} evaluations without a better {stopping.metric}"
    yield from stage_lines(plan, sizing) if len(plan.stage_schedule.stages) > 1 else ()
    if plan.resumed:
        yield "Resuming", str(plan.resumed.path)
        for change in plan.changes:
            yield "Changed", change
    elif plan.initial:
        yield "Starting from", f"the weights of {plan.initial.path}"
    if plan.hub_name:
        yield "Hub model", plan.hub_name


def details(plan: Plan, sizing: Sizing, variables: bool) -> Lines:
    for index, (name, size) in enumerate(sizing.parts.items()):
        yield "" if index else "Memory parts", f"{name:<16}{size / 1e6:>9,.0f} MB"
    yield from _rate_curve(plan)
    for index, (key, value, origin) in enumerate(plan.settings):
        setting = f"{key}: {json.dumps(value, ensure_ascii=False)}"
        yield "" if index else "Settings", f"{setting:<52} from {origin}"
    shapes = plan.layout.shapes
    for index, name in enumerate(name for name in shapes if variables or name in plan.frozen):
        label = "" if index else "Variables" if variables else "Frozen"
        yield label, f"{name} {list(shapes[name])}{' frozen' * (variables and name in plan.frozen)}"


def _model(plan: Plan) -> Lines:
    layout, shape = plan.layout, plan.layout.config
    yield (
        "Model",
        (
            f"{shape.encoder_layers}+{shape.decoder_layers} layers, width {shape.num_units}, "
            f"{shape.num_heads} heads, FFN {shape.ffn_inner_dim}, "
            f"{'pre' if shape.pre_norm else 'post'}-norm"
        ),
    )
    sizes = {name: math.prod(dimensions) for name, dimensions in layout.shapes.items()}
    frozen = sum(sizes[name] for name in plan.frozen)
    form = plan.config.train.frozen_precision
    held = f", held as {form}" if frozen and form != "float32" else ""
    yield "Parameters", f"{sum(sizes.values()) - frozen:,} trainable, {frozen:,} frozen{held}"
    if (adapters := layout.adapters).kernels:
        yield (
            "LoRA",
            f"rank {adapters.rank}, scale {adapters.scale:g}, on {len(adapters.kernels)} kernels",
        )
    roles = {
        "source": layout.embedding("source"),
        "target": layout.embedding("target"),
        "output": layout.output_matrix,
    }
    for name in dict.fromkeys(roles.values()):
        if len(tied := [role for role in roles if roles[role] == name]) > 1:
            fate = "frozen" if name in plan.frozen else "trained"
            yield "Tied", f"{name} serves {', '.join(tied)}, and is {fate}"


def _update(plan: Plan, sizing: Sizing) -> str:
    stream, length = plan.stream, plan.stream.shape.target
    count = math.ceil(stream.rows_per_update / plan.workers / sizing.rows)
    split = f"{count} micro-batch{'es' * (count > 1)} of {sizing.rows * length:,} tokens"
    split += f" × {plan.workers} worker{'s' * (plan.workers > 1)}"
    if not stream.by_tokens:
        return f"{stream.size:,} pairs per update, in about {split}"
    rows = stream.rows_per_update
    return f"{split} = {rows * length:,} tokens per update ({rows} rows of {length})"


def _rate_curve(plan: Plan) -> Lines:
    if traits(plan.config.params).searches_line:
        return
    from nmt.optim.learning_rate import learning_rate_schedule  # needs TensorFlow

    last = plan.last_step or 100_000
    stages, width = plan.stage_schedule, plan.layout.config.num_units

    def schedule(step: int) -> Any:
        starts = (stages.start_of(n) for n in range(len(stages.stages)))
        number = sum(start is not None and start <= step for start in starts) - 1
        params = stages.params(number, plan.config.params, width)
        return learning_rate_schedule(params, stages.schedule_end(number, plan.last_step))(step)

    shares = [0, 0.01, 0.03, *(tenth / 10 for tenth in range(1, 11))]
    rates = {step: float(schedule(step - 1)) for step in (max(1, round(last * s)) for s in shares)}
    for index, (step, rate) in enumerate(rates.items()):
        bar = "#" * round(30 * rate / (max(rates.values()) or 1))
        yield "" if index else "Learning rate", f"step {step:>9,}  {rate:.2e}  {bar}"
