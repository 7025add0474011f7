"""The layers of keys that a command gives: its files, its flags, and `--set`."""

from argparse import Namespace
from pathlib import Path

from nmt.cli.flags import PLANNING_VERBS
from nmt.config.layers import Layer, Rank, layers_of
from nmt.config.model_file import model_layer
from nmt.config.resolver import Reading, ResolvedConfig, resolve, users_layers
from nmt.config.writing import CONFIG_FILE
from nmt.config.yaml_file import read_value
from nmt.console import warn
from nmt.errors import UserError


def request_of(verb: str, flags: Namespace) -> ResolvedConfig:
    from_flags = _flag_layers(verb, flags)
    from_model = [model_layer(flags.model)] if flags.model else []
    layers = [*users_layers(_files(verb, flags)), *from_model, *from_flags]
    for assignment in flags.set or ():
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not key or not equals:
            raise UserError(f"--set {assignment}: expected KEY=VALUE, as in train.max_step=100")
        layers += layers_of({key: read_value(text, f"--set {key}")}, Rank.SET, "--set")
    request = resolve(layers, Reading(flags.ignore_unknown_keys, flags.run_dir, flags.data_dir))
    for layer in from_flags:
        if layer.entries and not any(layer is winner.layer for winner in request.winners):
            warn(f"{layer.name} has no effect: --set gives the same key")
    return request


def asked_languages(flags: Namespace) -> list[str]:
    """The language keys that flags give."""
    return [key for key in ("source_language", "target_language") if getattr(flags, key)]


def _files(verb: str, flags: Namespace) -> list[Path]:
    """Without `--config`, a run or a checkpoint remembers its own."""
    if flags.config or verb in ("import", "report", "compare"):
        return flags.config or []
    run = flags.model_dir and Path(flags.run_dir or "", flags.model_dir)
    saved = [Path(folder, CONFIG_FILE) for folder in (flags.checkpoint_path, run) if folder]
    starts_from_model = verb in PLANNING_VERBS and flags.checkpoint_path
    if starts_from_model or not (saved or flags.set):
        raise UserError("--config is required: nmt-main VERB --config run.yml")
    return [path for path in saved if path.is_file()][:1]


def _flag_layers(verb: str, flags: Namespace) -> list[Layer]:
    """A flag counts as the last of the files."""
    starts_run = verb in PLANNING_VERBS and not flags.continue_from_checkpoint
    keys = {
        "model_dir": ("model_dir", flags.model_dir),
        "model_type": ("model.type", flags.model_type),
        "auto_config": ("auto_config", flags.auto_config),
        "seed": ("train.seed", flags.seed),
        "mixed_precision": ("train.precision", flags.mixed_precision and "float16"),
        "checkpoint_path": ("train.init_from", starts_run and flags.checkpoint_path),
    }
    for key in ("glossary", "source_language", "target_language"):
        keys[key] = f"data.{key}", getattr(flags, key, None)
    return [
        layer
        for flag, (key, value) in keys.items()
        if value
        for layer in layers_of({key: value}, Rank.FILE, f"--{flag}")
    ]
