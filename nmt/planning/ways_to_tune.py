"""The strongest way to tune a model that fits a card: whole, with a frozen encoder, or LoRA."""

from dataclasses import replace
from itertools import product
from typing import Any

from nmt.config.schema import ParamsConfig
from nmt.config.stages import FREEZING_KEYS
from nmt.errors import UserError
from nmt.model.family import best_precision
from nmt.planning.job import fit
from nmt.planning.plan import Plan
from nmt.planning.trained_weights import plan_weights
from nmt.planning.vocabulary import Vocabulary
from nmt.runtime.backend import Device

Keys = dict[str, Any]

_WAYS: dict[str, Keys] = {
    "tuning whole": {},
    "a frozen encoder": {"freeze_variables": ["encoder", "embeddings"]},
    "LoRA": {"lora": {"rank": 16}},
}


def strongest_way(plan: Plan, device: Device) -> str | None:
    """Names it, with the keys that it needs. None unless the plan begins to tune, in one stage."""
    if not plan.initial or len(plan.stage_schedule.stages) > 1:
        return None
    optimizers: list[Keys] = [{}, {"optimizer": "Adafactor"}]
    held: list[Keys] = [{}, {"frozen_precision": "int8"}]
    recomputed: list[Keys] = [{}, {"recompute": True}]
    # The savings that change the result least come last here, and so are tried first.
    for way, frozen, optimizer, recompute in product(_WAYS, held, optimizers, recomputed):
        params, train = _WAYS[way] | optimizer, frozen | recompute
        if _fits(plan, device, params, train):
            keys = [f"params.{key}: {value}" for key, value in params.items()]
            keys += [f"train.{key}: {value}" for key, value in train.items()]
            listed = ", ".join([*keys, "train.precision: auto"]).replace("'", "")
            return f"the strongest way that fits is {way}, with {listed.replace('True', 'true')}"
    return "no way of tuning this model fits"


def _fits(plan: Plan, device: Device, params: Keys, train: Keys) -> bool:
    """With these keys in place of those by which the config saves memory."""
    dropped = {*FREEZING_KEYS, "lora", "groups"}
    if "optimizer" in params:
        dropped.add("optimizer_params")
    kept = plan.config.params.model_dump(exclude=dropped, exclude_unset=True)
    plain = {"frozen_precision": "float32", "recompute": False, "batch_size": None}
    config = plan.config.model_copy(update={"params": ParamsConfig.parse(kept | params)})
    precision = best_precision(device, plan.architecture)
    config = config.updated("train", **plain | train, precision=precision)
    vocabulary = Vocabulary(plan.codec, plan.initial, plan.added_tokens, [])
    layout, frozen = plan_weights(config, plan.architecture, vocabulary, plan.stage_schedule)
    try:
        fit(replace(plan, config=config, layout=layout, frozen_by_stage=frozen), device)
    except UserError:
        return False
    return True
