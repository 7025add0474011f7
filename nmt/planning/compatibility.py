"""What may differ between a config and the checkpoint that it resumes or starts from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from nmt.checkpoints.checkpoint import RAW, Checkpoint
from nmt.checkpoints.stored_model import StoredModel
from nmt.config.model import ALL_DROPOUTS, Architecture
from nmt.config.schema import Lora, RunConfig
from nmt.errors import UserError
from nmt.model.layout import Layout, Shape
from nmt.model.shortlist import Shortlist
from nmt.optim.rules import RULES
from nmt.optim.traits import slot_shapes, traits
from nmt.tokens.codec import Codec
from nmt.tokens.tokenizer import Tokenizer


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
    lines = [f"  {difference}" for difference in differences]
    raise UserError("\n".join([f"the config does not fit {checkpoint.path}:", *lines, remedy]))


def shape_differences(checkpoint: StoredModel, architecture: Architecture) -> list[str]:
    stored = checkpoint.architecture.model_dump()
    return [
        f"model.{key} is {value}, and was {stored[key]}"
        for key, value in architecture.model_dump().items()
        if key not in ALL_DROPOUTS and value != stored[key]
    ]


def vocabulary_differences(checkpoint: StoredModel, config: RunConfig, codec: Codec) -> list[str]:
    differences = []
    stored, before = checkpoint.codec, checkpoint.settings["data"]
    asked = config.data.subwords and config.data.subwords.vocab_size
    if asked and asked not in (before.get("subwords", {}).get("vocab_size"), stored.target.size):
        differences.append(
            f"data.subwords.vocab_size is {asked}, and the vocabulary has {stored.target.size}"
        )
    subwords, has_marks = config.data.subwords, stored.target.marks_case
    if subwords and subwords.case_marks not in (None, has_marks):
        value, found = ("false", "them") if has_marks else ("true", "none")
        differences.append(f"data.subwords.case_marks is {value}, and the vocabulary has {found}")
    size, size_before = config.data.vocabulary_size, before.get("vocabulary_size")
    if size and size != size_before:
        differences.append(f"data.vocabulary_size is {size}, and was {size_before or 'unset'}")
    differences += _tokenizer_differences("source", codec.source, stored.source)
    differences += _tokenizer_differences("target", codec.target, stored.target)
    if (codec.source_start, codec.source_end) != (stored.source_start, stored.source_end):
        differences.append("data.source_sequence_controls differs")
    return differences


def _tokenizer_differences(side: str, new: Tokenizer, old: Tokenizer) -> list[str]:
    if new.size != old.size:
        return [f"the {side} vocabulary has {new.size:,} tokens, and had {old.size:,}"]
    for line, (now, before) in enumerate(zip(new.tokens(), old.tokens(), strict=True), 1):
        if now != before:
            return [f"line {line} of the {side} vocabulary is {now!r}, and was {before!r}"]
    if new.store("") != old.store(""):
        return [f"the {side} tokenization differs"]
    return []


def optimizer_differences(
    checkpoint: Checkpoint,
    config: RunConfig,
    layout: Layout,
    frozen: set[str],
    shortlist: Shortlist | None,
) -> list[str]:
    """Why the checkpoint's optimizer state does not fit the config, if it does not."""
    params, before = config.params, checkpoint.settings["params"]
    name, name_before = params.optimizer, before["optimizer"]
    if RULES.get(name, name) != RULES.get(name_before, name_before):
        return [f"params.optimizer is {name}, and was {name_before}"]

    lora_before = before.get("lora") and Lora.parse(before["lora"])
    factors = {key for key in checkpoint.optimizer_shapes if re.fullmatch(f"{RAW}.*/lora_.", key)}
    if params.lora != lora_before or factors != {RAW + name for name in layout.adapters.names}:
        return ["params.lora, or what it adapts, differs"]

    was_frozen = set(checkpoint.state["frozen"])
    if params.rule is None or not traits(params).keeps_state_by_weight:
        history = params.optimizer_params.get("maxcor")
        if frozen != was_frozen or history != before["optimizer_params"].get("maxcor"):
            return [f"{name} cannot change its variables or history"]
        if shortlist != checkpoint.shortlist:
            return [
                f"the data or train.output_vocabulary needs other rows, which {name} cannot add"
            ]
        return []
    if checkpoint.shortlist:
        layout = checkpoint.shortlist.layout(layout)
    slots: dict[str, dict[str, Shape]] = defaultdict(dict)
    for key, shape in checkpoint.optimizer_shapes.items():
        owner, _, slot = key.rpartition("/")
        slots[owner][slot] = shape
    for weight in layout.shapes.keys() - frozen - was_frozen:
        wanted, found = (
            slot_shapes(params.rule, weight, layout.shapes[weight]),
            slots[f"slots/{weight}"],
        )
        for own in (wanted, found):  # a checkpoint mostly has this slot among its weights
            own.pop(params.rule.evaluation_slot or "", None)
        if wanted != found:
            return [f"params.optimizer_params gives {name} other state than it had"]
    return []
