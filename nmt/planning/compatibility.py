"""What may differ between a config and the checkpoint that it resumes or starts from."""

import re
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from nmt.checkpoints.checkpoint import RAW, Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import ALL_DROPOUTS, Architecture
from nmt.config.schema import Lora, RunConfig
from nmt.errors import UserError
from nmt.model.layout import Layout
from nmt.optim.rules import RULES
from nmt.optim.traits import slot_shapes, traits
from nmt.tokens.codec import Codec

NO_STATE = "it holds weights, but no training state"


def changed_settings(saved: Mapping[str, Any], config: RunConfig) -> list[str]:
    return changed_keys(RunConfig.parse(saved).to_dict(), config.to_dict())


def changed_keys(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    before, after = dict(flat_keys(old)), dict(flat_keys(new))
    return [
        f"{key}: {before.get(key, 'unset')} -> {after.get(key, 'unset')}"
        for key in after | before
        if before.get(key) != after.get(key) and key != "model_dir"
    ]


def flat_keys(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping):
            yield from flat_keys(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def refuse(checkpoint: StoredModel, differences: list[str], resuming: bool) -> None:
    if not differences:
        return
    remedy = "Remove these keys: train.init_from brings the checkpoint's own shape and vocabulary."
    if resuming:
        remedy = (
            "Restore these settings to resume, or choose a new model_dir. There, "
            f"`train.init_from: {checkpoint.path}` starts from these weights, in their shape and "
            "vocabulary, with a fresh optimizer."
        )
    raise UserError(
        "\n".join(
            [
                f"the config does not fit {checkpoint.path}:",
                *(f"  {d}" for d in differences),
                remedy,
            ]
        )
    )


def shape_differences(checkpoint: StoredModel, architecture: Architecture) -> list[str]:
    stored = checkpoint.architecture.model_dump()
    return [
        f"model.{key} is {value}, and was {stored[key]}"
        for key, value in architecture.model_dump().items()
        if key not in ALL_DROPOUTS and value != stored[key]
    ]


def vocabulary_differences(checkpoint: StoredModel, config: RunConfig, codec: Codec) -> list[str]:
    differences = []
    stored, asked = checkpoint.codec, config.data.subwords and config.data.subwords.vocab_size
    asked_before = checkpoint.settings["data"].get("subwords", {}).get("vocab_size")
    if asked and asked not in (asked_before, stored.target.size):
        differences.append(
            f"data.subwords.vocab_size is {asked}, and the vocabulary has {stored.target.size}"
        )
    size, size_before = (
        config.data.vocabulary_size,
        checkpoint.settings["data"].get("vocabulary_size"),
    )
    if size and size != size_before:
        differences.append(f"data.vocabulary_size is {size}, and was {size_before or 'unset'}")
    for side in ("source", "target"):
        new, old = getattr(codec, side), getattr(stored, side)
        if new.size != old.size:
            differences.append(
                f"the {side} vocabulary has {new.size:,} tokens, and had {old.size:,}"
            )
        elif new.tokens() != old.tokens():
            tokens = enumerate(zip_longest(new.tokens(), old.tokens()), 1)
            line, (now, before) = next(entry for entry in tokens if entry[1][0] != entry[1][1])
            differences.append(
                f"line {line} of the {side} vocabulary is {now!r}, and was {before!r}"
            )
        elif new.store("") != old.store(""):
            differences.append(f"the {side} tokenization differs")
    if (codec.source_start, codec.source_end) != (stored.source_start, stored.source_end):
        differences.append("data.source_sequence_controls differs")
    return differences


def optimizer_differences(
    checkpoint: Checkpoint, config: RunConfig, layout: Layout, frozen: set[str]
) -> list[str]:
    if "progress" not in checkpoint.state:
        return [NO_STATE]
    name, before = config.params.optimizer, checkpoint.settings["params"]["optimizer"]
    if RULES.get(name, name) != RULES.get(before, before):
        return [f"params.optimizer is {name}, and was {before}"]
    adapters, lora = config.params.lora, checkpoint.settings["params"].get("lora")
    factors = {
        key.removeprefix(RAW)
        for key in checkpoint.optimizer_shapes
        if re.fullmatch(f"{RAW}.*/lora_.", key)
    }
    same_factors = factors == set(layout.adapters.names)
    if adapters != (lora and Lora.parse(lora)) or not same_factors:
        return ["params.lora, or what it adapts, differs"]
    stored: dict[str, dict[str, Any]] = {}
    for key, shape in checkpoint.optimizer_shapes.items():
        weight, _, slot = key.removeprefix("slots/").rpartition("/")
        if key.startswith("slots/"):
            stored.setdefault(weight, {})[slot] = shape
    was_frozen, rule = set(checkpoint.state["frozen"]), config.params.rule
    if rule is None or not traits(config.params).keeps_state_by_weight:
        same = config.params.optimizer_params.get("maxcor") == checkpoint.settings["params"][
            "optimizer_params"
        ].get("maxcor")
        return (
            []
            if frozen == was_frozen and same
            else [f"{name} cannot change its variables or history"]
        )
    for weight, shape in layout.shapes.items():
        is_same = slot_shapes(rule, weight, shape) == stored.get(weight, {})
        if weight not in frozen | was_frozen and not is_same:
            return [f"params.optimizer_params gives {name} other state than it had"]
    return []
