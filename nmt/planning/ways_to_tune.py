"""The strongest way to tune a model that fits a card: whole, with a frozen encoder, or LoRA."""

import json
from dataclasses import replace
from itertools import product
from typing import Any

from nmt.config.layers import Rank, layers_of
from nmt.config.resolver import resolve
from nmt.errors import UserError
from nmt.model.family import best_precision
from nmt.optim.options import ParameterError
from nmt.planning.compatibility import flat_keys
from nmt.planning.job import fit
from nmt.planning.plan import Plan
from nmt.planning.trained_weights import plan_weights
from nmt.planning.vocabulary import Vocabulary
from nmt.runtime.backend import Device

Keys = dict[str, Any]  # by their dotted names

_WAYS: dict[str, Keys] = {
    "tuning whole": {},
    "a frozen encoder": {"params.freeze_variables": ["encoder", "embeddings"]},
    "LoRA": {"params.lora.rank": 16},
}
# `product` varies the last fastest, so the savings that change the result least are tried first.
_SAVINGS: list[list[Keys]] = [
    [{}, {"train.frozen_precision": "int8"}],
    [{}, {"params.optimizer": "Adafactor"}],
    [{}, {"train.recompute": True}],
]
# The config's own ways to save memory, which a trial replaces.
_REPLACED = (
    "params.freeze_variables params.freeze_layers params.lora params.groups "
    "train.frozen_precision train.recompute train.batch_size"
).split()
_OF_THE_OPTIMIZER = ["params.optimizer_params", "params.learning_rate", "params.decay_"]


def strongest_way(plan: Plan, device: Device) -> str | None:
    """Names it, with the keys to set and to remove. None unless the plan begins to tune a model."""
    if not plan.initial or len(plan.stage_schedule.stages) > 1:
        return None
    for way, savings in product(_WAYS, product(*_SAVINGS)):
        keys = dict(_WAYS[way])
        for saving in savings:
            keys |= saving
        dropped = tuple(_REPLACED + (_OF_THE_OPTIMIZER if "params.optimizer" in keys else []))
        if _fits(plan, device, keys, dropped):
            return f"the strongest way that fits is {way}, {_changes(plan, keys, dropped)}"
    return "no way of tuning this model fits"


def _changes(plan: Plan, keys: Keys, dropped: tuple[str, ...]) -> str:
    keys = keys | {"train.precision": "auto"}
    to_set = ", ".join(f"{key}: {json.dumps(value)}" for key, value in keys.items())
    users = (
        setting.key for setting in plan.settings if not setting.origin.startswith("the recipe")
    )
    to_remove = ", ".join(key for key in users if key.startswith(dropped) and key not in keys)
    return f"with {to_set}, and without {to_remove}" if to_remove else f"with {to_set}"


def _fits(plan: Plan, device: Device, keys: Keys, dropped: tuple[str, ...]) -> bool:
    """Whether the run fits with these `keys`, and without those that begin as one in `dropped`."""
    own = flat_keys(plan.config.model_dump(include={"params", "train"}, exclude_unset=True))
    trial = {key: value for key, value in own if not key.startswith(dropped)} | keys
    trial["train.precision"] = best_precision(device, plan.architecture)
    vocabulary = Vocabulary(plan.codec, plan.initial, plan.added_tokens, [])
    try:  # other keys may also contradict these
        changed = resolve(layers_of(trial, Rank.SET, "a trial")).config
        config = plan.config.model_copy(update={"params": changed.params, "train": changed.train})
        layout, frozen = plan_weights(config, plan.architecture, vocabulary, plan.stage_schedule)
        fit(replace(plan, config=config, layout=layout, frozen_by_stage=frozen), device)
    except (UserError, ParameterError):
        return False
    return True
