"""Fills in what a config leaves open, from the model, the data and the run being resumed."""

from typing import Any

from nmt.config.model import Architecture
from nmt.config.schema import ParamsConfig, RunConfig
from nmt.console import warn
from nmt.errors import UserError
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.training import fine_tuning

_TOKENS_PER_PAIR = 32  # turns the default update into a number of pairs
# What these do depends on the optimizer, and whoever sets one without naming it means Adam.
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


def with_sizes(config: RunConfig, architecture: Architecture, saved: dict[str, Any]) -> RunConfig:
    """Leaves no choice to the hardware. `saved` is the resumed run's config, or empty."""
    return with_evaluation_interval(with_update_size(config, architecture, saved))


def with_evaluation_interval(config: RunConfig) -> RunConfig:
    is_open = config.eval.steps is None and config.eval.eval_delay is None
    return config.updated("eval", steps=5000) if is_open else config


def with_optimizer(
    config: RunConfig,
    architecture: Architecture,
    last_step: int | None,
    saved_config: dict[str, Any] | None = None,
) -> RunConfig:
    keys = config.params.model_dump(exclude_defaults=True)
    if config.params.optimizer is None:
        if defaults_to_muon(config, saved_config):
            default = _muon(config, architecture, saved_config)
        else:
            default = _adam(config, architecture)
        keys = default | _default_schedule(config, last_step) | keys
    keys.setdefault("average_loss_in_time", config.train.batch_type == "tokens")
    params = ParamsConfig.parse(keys, "params").for_width(architecture.num_units)
    return config.model_copy(update={"params": params})


def with_update_size(
    config: RunConfig,
    architecture: Architecture,
    saved_config: dict[str, Any],
    workers: int = 1,
    default_tokens: int | None = None,
) -> RunConfig:
    train, accumulation, saved = config.train, config.params.passes, saved_config.get("train", {})
    has_size = train.batch_size or train.effective_batch_size
    batch_type = (
        train.batch_type or saved.get("batch_type") or ("examples" if has_size else "tokens")
    )
    if isinstance(config.params.rule, Lbfgs):
        if config.data.train_files_weights or config.data.train_files_shares:
            raise UserError(
                "data: L-BFGS takes the whole corpus in each step; remove the mixing weights"
            )
        if train.effective_batch_size:
            warn("train.effective_batch_size has no effect: L-BFGS takes the whole corpus")
        return config.updated("train", batch_type=batch_type, effective_batch_size=None)
    default = default_tokens or min(max(16 * architecture.num_units, 2048), 16384)
    if batch_type == "examples":
        default //= _TOKENS_PER_PAIR
    size = implied = (train.batch_size * workers if train.batch_size else default) * accumulation
    if train.effective_batch_size:
        size = train.effective_batch_size
    elif saved.get("batch_type") == batch_type:
        size = saved.get("effective_batch_size", size)
    is_new = config.params.gradients_accum != saved_config.get("params", {}).get("gradients_accum")
    if accumulation > 1 and size != implied and (train.effective_batch_size or is_new):
        warn(f"params.gradients_accum has no effect: train.effective_batch_size is {size}")
    return config.updated("train", batch_type=batch_type, effective_batch_size=size)


def defaults_to_muon(config: RunConfig, saved_config: dict[str, Any] | None) -> bool:
    if saved_config:
        return bool(saved_config["params"]["optimizer"] == "Muon")
    named = set(config.params.model_dump(exclude_defaults=True))
    named |= config.params.model_fields_set & {"decay_type", "weight_decay"}  # null has a meaning
    return not config.train.init_from and named.isdisjoint(_MEANT_FOR_ADAM)


def _muon(
    config: RunConfig, architecture: Architecture, saved_config: dict[str, Any] | None
) -> dict[str, Any]:
    """Its steps have the same effect at any width, but those of its Adam part do not."""
    options = {"momentum": 0.9, "adam_learning_rate_scale": _rounded(_narrowing(architecture))}
    if saved_config:  # a release's defaults may differ from those that the run began with
        options = saved_config["params"].get("optimizer_params", {})
    keys: dict[str, Any] = {"optimizer": "Muon", "optimizer_params": options, "learning_rate": 0.01}
    if "weight_decay" in config.params.model_fields_set:  # on resuming, which may turn it off
        return keys | ({"scale_weight_decay": True} if config.params.weight_decay else {})
    return keys | {"weight_decay": 0.03, "scale_weight_decay": True}


def _adam(config: RunConfig, architecture: Architecture) -> dict[str, Any]:
    rate = 0.003 * _narrowing(architecture)
    if config.train.init_from:
        rate = fine_tuning.learning_rate(architecture, rate, bool(config.params.lora))
    return {
        "optimizer": "Adam",
        "optimizer_params": {"beta_2": 0.98},
        "learning_rate": _rounded(rate),
    }


def _narrowing(architecture: Architecture) -> float:
    """How much lower Adam's rate must be than at width 128."""
    return float(min(1, 128 / architecture.num_units) ** 0.75)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _default_schedule(config: RunConfig, last_step: int | None) -> dict[str, Any]:
    """A warm-up, then a decay to the end of the run if it has one."""
    if "decay_type" in config.params.model_fields_set:  # null asks for a constant rate
        return {}
    if last_step:
        shape = {"warmup_steps": min(last_step // 8, 4000), "decay_share": 0.7}
        return {"decay_type": "WarmupStableDecay", "decay_params": shape}
    return {"decay_type": "InvSqrtDecay", "decay_params": {"warmup_steps": 400}}


def backup_workers(params: ParamsConfig, workers: int, is_elastic: bool) -> int:
    """How many workers an update does not wait for."""
    named, needed = params.sync_replicas or workers, params.sync_replicas_to_aggregate
    if not is_elastic and max(named, needed or 0) != workers:
        key = "sync_replicas" if named != workers else "sync_replicas_to_aggregate"
        raise UserError(
            f"params.{key}: is {getattr(params, key)}, but the run has {workers} "
            f"worker{'s' * (workers > 1)}; change it, or pass --num_workers"
        )
    backups = 1 if params.use_sync_replicas_optimizer else max(named - (needed or named), 0)
    if backups and workers == 1:
        warn("one worker has no backup, so every update waits for it")
    if backups and isinstance(params.rule, Lbfgs):
        raise UserError("params: L-BFGS needs the whole corpus in each step; remove the backups")
    return min(backups, workers - 1)
