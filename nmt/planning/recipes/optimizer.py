"""The optimizer and the schedule of a config that names none."""

from typing import Any

from nmt.config.model import Architecture
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.model.family import family_name
from nmt.optim.rules import RULES
from nmt.planning.recipes.corpus_size import Defaults
from nmt.planning.recipes.fine_tuning import recipe_for

Keys = dict[str, Any]  # of `params`

_MUON_RATE, _MUON_DECAY = 0.01, 0.03
_ADAFACTOR_RATE, _ADAFACTOR_DRIFT, _OPEN_ENDED_STEPS = 0.006, 0.055, 2000
# With normalised queries and keys, a model bears a higher rate, reached sooner.
_QK_NORM_SPEEDUP, _QK_NORM_WARMUP_DIVISOR = 2, 32
# It holds no length, since a resumed run's may change.
_SCHEDULE = {"max_warmup": 4000, "endless_warmup": 400, "decay_share": 0.7}
# What these keys do depends on the optimizer. A config that sets one and names none gets Adam.
_MEANT_FOR_ADAM = {
    "learning_rate",
    "minimum_learning_rate",
    "maximum_learning_rate",
    "decay_type",
    "optimizer_params",
    "weight_decay",
    "scale_weight_decay",
    "groups",
}


def choose(config: RunConfig, architecture: Architecture, length: int | None) -> Defaults:
    """For a new run, which stores the result, so that a change of this recipe leaves it alone.

    A run that names its optimizer stores one too, since the user may remove the name.
    """
    name = config.params.optimizer or _default_optimizer(config, architecture)
    if name == "Muon":
        rule = _muon(architecture)
    elif RULES.get(name) is RULES["Adafactor"]:
        rule = _adafactor(config, architecture, length)
    else:
        rule = _adam(config, architecture)
    divisor = _QK_NORM_WARMUP_DIVISOR if name == "Muon" and architecture.qk_norm else 8
    schedule = _SCHEDULE | {"warmup_divisor": divisor}
    if config.train.init_from and name != "Muon":
        recipe = recipe_for(architecture)
        schedule |= {"warmup_divisor": recipe.warmup_divisor, "max_warmup": recipe.max_warmup}
    # If Adafactor gets its rate here, one that the user gives on resuming must mean the same.
    named = {"takes_recipe": config.params.awaits_rate}
    return {"rule": rule, "schedule": schedule, "named": named}


def as_keys(
    chosen: Defaults, config: RunConfig, architecture: Architecture, length: int | None
) -> Keys:
    """The layer to put under `config`, for a schedule of `length` updates."""
    params: Keys = {"average_loss_in_time": config.train.batch_type == "tokens"}
    takes_recipe = chosen.get("named", {}).get("takes_recipe") or config.params.awaits_rate
    if config.params.optimizer is None or takes_recipe:
        params |= _with_users_decay(chosen["rule"], config.params)
        if "decay_type" not in config.params.model_fields_set:  # null asks for a constant rate
            params |= _schedule(chosen["schedule"], length)
    keys: Keys = {"params": params}
    needs_width = config.params.for_width(1) is not config.params  # Noam's schedule
    if needs_width:
        keys["params.decay_params.model_dim"] = architecture.num_units
    return keys


def _default_optimizer(config: RunConfig, architecture: Architecture) -> str:
    named = _named_keys(config.params)
    if not config.train.init_from:
        if _has_only_muons_options(config.params):
            named.remove("optimizer_params")
        return "Muon" if named.isdisjoint(_MEANT_FOR_ADAM) else "Adam"
    named = named.union(*(stage.params for stage in config.train.stages))
    suits_adafactor = _suits_relative_steps(config, architecture)
    return "Adafactor" if suits_adafactor and named.isdisjoint(_MEANT_FOR_ADAM) else "Adam"


def _suits_relative_steps(config: RunConfig, architecture: Architecture) -> bool:
    """T5's kernels differ thirtyfold in size. But LoRA's factors would stay near their zeros."""
    return family_name(architecture) == "t5" and not config.params.lora


def _named_keys(params: ParamsConfig) -> set[str]:
    nulls = params.model_fields_set & {"decay_type", "weight_decay"}  # null has a meaning
    return set(params.model_dump(exclude_defaults=True)) | nulls


def _has_only_muons_options(params: ParamsConfig) -> bool:
    options, adam = set(params.optimizer_params), RULES["Adam"]
    unknown_to_adam = options - {*adam.model_fields, *adam.aliases}
    return bool(unknown_to_adam) and options <= set(RULES["Muon"].model_fields)


def _muon(architecture: Architecture) -> Keys:
    """Muon's steps have the same effect at any width, but those of its Adam part do not."""
    adam_scale = _rounded(_width_factor(architecture))
    return {
        "optimizer": "Muon",
        "optimizer_params": {"momentum": 0.9, "adam_learning_rate_scale": adam_scale},
        "learning_rate": _MUON_RATE * (_QK_NORM_SPEEDUP if architecture.qk_norm else 1),
        "weight_decay": _MUON_DECAY,
        "scale_weight_decay": True,
    }


def _adafactor(config: RunConfig, architecture: Architecture, length: int | None) -> Keys:
    if config.train.init_from and not _suits_relative_steps(config, architecture):
        # It stands in for Adam to save memory, so its steps are as large as Adam's.
        absolute = {"multiply_by_parameter_scale": False}
        return _adam(config, architecture) | {
            "optimizer": "Adafactor",
            "optimizer_params": absolute,
        }
    # The noise of n steps moves a weight √n times as far as one, so long runs step less.
    rate = min(_ADAFACTOR_RATE, _ADAFACTOR_DRIFT / (length or _OPEN_ENDED_STEPS) ** 0.5)
    return {"optimizer": "Adafactor", "learning_rate": _rounded(rate)}


def _adam(config: RunConfig, architecture: Architecture) -> Keys:
    rate = 0.003 * _width_factor(architecture)
    if config.train.init_from:
        rate = recipe_for(architecture).rate or rate / 5
        if config.params.lora:
            rate *= 4
    return {
        "optimizer": "Adam",
        "optimizer_params": {"beta_2": 0.98},
        "learning_rate": _rounded(rate),
    }


def _with_users_decay(rule: Keys, given: ParamsConfig) -> Keys:
    """Adapts a default decay to a config that turns it off, or that turns off its scaling."""
    if not rule.get("scale_weight_decay"):
        return rule
    if "weight_decay" in given.model_fields_set and not given.weight_decay:
        return {key: value for key, value in rule.items() if "weight_decay" not in key}
    if "scale_weight_decay" in given.model_fields_set and not given.scale_weight_decay:
        at_peak_rate = rule["weight_decay"] * rule["learning_rate"]
        return rule | {"weight_decay": _rounded(at_peak_rate)}
    return rule


def _schedule(recipe: Keys, length: int | None) -> Keys:
    """A warm-up, then a decay to the end of the run if it has one."""
    if not length:
        shape = {"warmup_steps": recipe["endless_warmup"]}
        return {"decay_type": "InvSqrtDecay", "decay_params": shape}
    warmup = min(length // recipe["warmup_divisor"], recipe["max_warmup"])
    shape = {"warmup_steps": warmup, "decay_share": recipe["decay_share"]}
    return {"decay_type": "WarmupStableDecay", "decay_params": shape}


def _width_factor(architecture: Architecture) -> float:
    """Adam's rate at this width, as a share of its rate at width 128."""
    return float(min(1, 128 / architecture.num_units) ** 0.75)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
