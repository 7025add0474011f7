"""Rewrites other toolkits' ways of writing `params` into the keys of `settings.Settings`."""

import reprlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from nmt.optim.options import Problem
from nmt.optim.schedules import SCHEDULES

SLIM_FLAGS = (
    "adadelta_rho adagrad_initial_accumulator_value adam_beta1 adam_beta2 opt_epsilon "
    "ftrl_learning_rate_power ftrl_initial_accumulator_value ftrl_l1 ftrl_l2 "
    "momentum rmsprop_momentum rmsprop_decay"
).split()
FLAT_KEYS = ("decay_rate", "decay_steps", "staircase")
POLYAXON_KEYS = ("start_decay_at", "stop_decay_at", "min_learning_rate")
# What OpenNMT-tf v2 keeps in optimizer_params, although it applies to any optimizer.
SHARED_KEYS = {
    "global_clipnorm": "clip_gradients",
    "clipnorm": "clipnorm",
    "clipvalue": "clipvalue",
    "weight_decay": "weight_decay",
    "exclude_from_weight_decay": "exclude_from_weight_decay",
}
DEEPXDE_DECAYS = {
    "inverse time": ("InverseTimeDecay", "decay_rate"),
    "cosine": ("CosineDecay", "alpha"),
}
# Keys that translation removes, and that a JSON Schema must still allow.
TRANSLATED_KEYS = (*SLIM_FLAGS, *FLAT_KEYS, "decay")


def translate(params: dict[str, Any]) -> Iterator[Problem]:
    """Works in place on `params`, and on copies of the maps inside it."""
    for key in ("optimizer_params", "decay_params"):
        inner = params.get(key)
        if not isinstance(inner, Mapping | None):
            yield Problem((key,), f"expected `key: value` entries, got {reprlib.repr(inner)}")
        params[key] = dict(inner) if isinstance(inner, Mapping) else {}
    if not params.get("horovod"):
        params.pop("horovod", None)
    yield from _optimizer_keys(params)
    yield from _deepxde_decay(params)
    _flat_decay(params)


def _optimizer_keys(params: dict[str, Any]) -> Iterator[Problem]:
    inner = params["optimizer_params"]
    for flag in [flag for flag in SLIM_FLAGS if flag in params]:
        if flag in inner:
            yield Problem((flag,), "is in optimizer_params too; keep one")
        inner[flag] = params.pop(flag)
    if inner.get("weight_decay") is not None and params.get("exclude_from_weight_decay") is None:
        if inner.get("exclude_from_weight_decay") is None:
            inner["exclude_from_weight_decay"] = []  # v2 decays biases too
    for old, new in SHARED_KEYS.items():
        value = inner.pop(old, None)
        if value is not None:
            if params.get(new) is not None:
                yield Problem((new,), f"means the same as optimizer_params.{old}; keep one")
            params[new] = value


def _deepxde_decay(params: dict[str, Any]) -> Iterator[Problem]:
    decay = params.pop("decay", None)
    if decay is None:
        return
    is_triple = isinstance(decay, list | tuple) and len(decay) == 3
    if params.get("decay_type"):
        yield Problem(("decay",), "contradicts decay_type; keep one")
    elif is_triple and str(decay[0]).lower() in DEEPXDE_DECAYS:
        name, steps, value = decay
        params["decay_type"], key = DEEPXDE_DECAYS[name.lower()]
        params["decay_params"] |= {"decay_steps": steps, key: value}
    else:
        expected = 'expected ["inverse time", steps, rate] or ["cosine", steps, alpha]'
        yield Problem(("decay",), expected)


def _flat_decay(params: dict[str, Any]) -> None:
    """Moves the schedule's keys that stand beside `decay_type` into `decay_params`."""
    flat = {key: params.pop(key, None) for key in FLAT_KEYS}
    flat = {key: value for key, value in flat.items() if value is not None}
    if not params.get("decay_type"):
        params["decay_params"] |= flat  # reported with the other idle keys
        return
    schedule = SCHEDULES.find(params["decay_type"])
    if schedule is None:
        return  # reported as the key's own fault
    taken = {*schedule.model_fields, *schedule.aliases}
    polyaxon = any(key in params for key in POLYAXON_KEYS)
    if polyaxon and not {"min_learning_rate", "minimum_learning_rate"} & set(params):
        params["minimum_learning_rate"] = 1e-12
    if "decay_rate" in flat and "staircase" in taken:
        flat.setdefault("staircase", not polyaxon)
    inner = params["decay_params"] | flat
    # v1's flat form, and its two schedules that were made for it, always carry all three keys.
    carried = FLAT_KEYS if "decay_steps" in schedule.aliases else flat
    for key in carried:
        if key not in taken and inner.pop(key, None):
            warnings.warn(f"{key} has no effect on {params['decay_type']}", stacklevel=1)
    params["decay_params"] = inner
