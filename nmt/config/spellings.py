"""OpenNMT-tf's configs: the keys that we respell, refuse or ignore, and `auto_config`."""

from collections.abc import Iterator
from typing import Any

from nmt.console import warn
from nmt.optim.options import Path, Problem
from nmt.optim.rules import RULES
from nmt.optim.rules.adam import Moments
from nmt.optim.rules.lbfgs import Lbfgs
from nmt.optim.schedules import SCHEDULES

RENAMED: dict[tuple[str, str], tuple[str, str]] = {
    ("data", "source_words_vocabulary"): ("data", "source_vocabulary"),
    ("data", "target_words_vocabulary"): ("data", "target_vocabulary"),
    ("params", "maximum_iterations"): ("params", "maximum_decoding_length"),
    ("params", "global_clipnorm"): ("params", "clip_gradients"),
    ("train", "train_steps"): ("train", "max_step"),
    ("train", "use_avg_model_params"): ("params", "use_avg_model_params"),
    ("train", "use_sync_replicas_optimizer"): ("params", "use_sync_replicas_optimizer"),
    ("train", "average_decay"): ("params", "average_decay"),
    ("eval", "external_evaluators"): ("eval", "scorers"),
}

# Each with the value, besides null, false, 0 and an empty section, that leaves it off.
NOT_IMPLEMENTED: dict[str, dict[str, Any]] = {
    "data": {
        "source_embedding": None,
        "target_embedding": None,
        "tagging_scheme": None,
        "target_sequence_controls": {"start": True, "end": True},
    },
    "params": {
        "coverage_penalty": None,
        "decoding_noise": None,
        "scheduled_sampling_type": "constant",
        "scheduled_sampling_read_probability": 1,
        "scheduled_sampling_k": None,
        "contrastive_learning": None,
        "mask_loss_outliers": None,
    },
}

# Not switches, but false, 0 and an empty value turn them off.
_OFF_IF_EMPTY = {
    "data": ["train_alignments"],
    "params": ["guided_alignment_type", "sync_replicas", "sync_replicas_to_aggregate"],
    "eval": ["export_on_best", "exporters"],
} | dict.fromkeys(["infer", "score"], ["with_alignments"])

_PIPELINE = ["bucket_width", "length_bucket_width", "num_threads", "prefetch_buffer_size"]
_DECODING = ["decoding_subword_token", "decoding_subword_token_is_spacer"]
_AUTOTUNING = ["batch_size_autotune_scale", "batch_size_autotune_timeout"]
WITHOUT_EFFECT: dict[str, list[str]] = {
    "data": ["export_vocabulary_assets"],
    "params": ["param_init", "max_margin_eta", *_DECODING, "tflite_output_size"],
    "train": [*_PIPELINE, "pad_to_bucket_boundary", *_AUTOTUNING],
} | dict.fromkeys(["eval", "infer", "score"], _PIPELINE)


def rename(config: dict[str, Any], places: dict[Path, str]) -> Iterator[Problem]:
    """Respells one layer in place, so that a later layer overrides it in either spelling."""
    for (section, old), (new_section, new) in RENAMED.items():
        if old not in section_of(config, section):
            continue
        value = config[section].pop(old)
        if config.get(new_section) is None:
            config[new_section] = {}
        keys = section_of(config, new_section)
        if new == "scorers" and new in keys:  # v2 reads both
            value = _as_list(keys[new] or []) + _as_list(value or [])
        elif keys.get(new, value) != value:
            yield Problem((section, old), f"means the same as {new_section}.{new}; keep one")
        keys[new] = value
        places[new_section, new] = places.get((section, old), "")
    if isinstance(config.get("model"), str):
        config["model"] = {"type": config["model"]}
    model = section_of(config, "model")
    if "num_layers" in model:  # it overrides earlier files' depths
        config["model"] = {"encoder_layers": None, "decoder_layers": None} | model
    if section_of(config, "data").get("placeholders") == "auto":
        config["data"]["placeholders"] = None  # so that the run's own choice counts
    train = section_of(config, "train")
    for key in ("sample_buffer_size", "save_checkpoints_steps", "keep_checkpoint_max"):
        if key in train and train[key] is None:
            train[key] = 0  # for these, null is off, not the default


def drop_unused(config: dict[str, Any]) -> Iterator[Problem]:
    """Removes the keys that we know but do not act on; those that would matter are faults."""
    for section, keys in NOT_IMPLEMENTED.items():
        for key, off in keys.items():
            if not _is_off(section_of(config, section).pop(key, None), off):
                yield Problem((section, key), "is not implemented; remove it")
    for section, names in _OFF_IF_EMPTY.items():
        for key in names:
            if not section_of(config, section).get(key):
                section_of(config, section).pop(key, None)
    # A run folder's config.yml may have this key, and may be given as --config.
    if section_of(config, "data").pop("reader_version", 2) != 2:
        warn("data.reader_version has no effect: there is one way to read each format")
    idle = [
        f"{section}.{key}"
        for section, names in WITHOUT_EFFECT.items()
        for key in names
        if section_of(config, section).pop(key, None) is not None
    ]
    buffer_size = section_of(config, "train").get("sample_buffer_size")
    if isinstance(buffer_size, int) and buffer_size > 0:
        idle.append("train.sample_buffer_size (the whole corpus is shuffled)")
    evaluation = section_of(config, "eval")
    if not (evaluation.get("export_on_best") or evaluation.get("exporters")):
        idle += [
            f"eval.{key} (there is no export_on_best or exporters)"
            for key, default in (("export_format", "saved_model"), ("max_exports_to_keep", 5))
            if evaluation.pop(key, None) not in (None, default)
        ]
    if idle:
        warn(f"these keys have no effect here: {', '.join(idle)}")


def _is_off(value: Any, off: Any) -> bool:
    if isinstance(value, dict) and isinstance(off, dict):
        return all(key in off and off[key] == item for key, item in value.items())
    # Where 1 is off, as for a probability of reading the reference, 0 is fully on.
    return value in (None, off) or (not value and off != 1)


def section_of(config: dict[str, Any], name: str) -> dict[str, Any]:
    """The section itself, or an empty dict if it is missing or not a map."""
    return config[name] if isinstance(config.get(name), dict) else {}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def auto_config(model_type: str, given_params: dict[str, Any]) -> dict[str, Any]:
    """OpenNMT-tf's recipe, without the keys of an optimizer or schedule that the user replaced."""
    params: dict[str, Any] = {
        "optimizer": "LazyAdam",
        "optimizer_params": {"beta_1": 0.9, "beta_2": 0.998},
        "learning_rate": 2.0,
        "decay_type": "NoamDecay",
        "decay_params": {"warmup_steps": 8000},
        "label_smoothing": 0.1,
        "average_loss_in_time": True,
        "beam_width": 4,
    }
    train = {
        "batch_type": "tokens",
        "batch_size": 3072,
        "effective_batch_size": 25000,
        "maximum_features_length": 100,
        "maximum_labels_length": 100,
        "max_step": 500000,
        "keep_checkpoint_max": 8,
        "average_last_checkpoints": 8,
    }
    data: dict[str, Any] = {}
    if model_type.lower().startswith("scalingnmt"):
        french = model_type.lower().endswith("fr")
        data["source_sequence_controls"] = {"end": True}
        params |= {
            "optimizer": "Adam",
            "optimizer_params": {"beta_1": 0.9, "beta_2": 0.98, "epsilon": 1e-8},
            "learning_rate": 0.0007 if french else 0.001,
            "decay_type": "InvSqrtDecay",
            "decay_params": {"warmup_steps": 4000, "initial_learning_rate": 1e-7},
        }
        train |= {
            "batch_size": 0,
            "effective_batch_size": 655360 if french else 458752,
            "maximum_features_length": 175,
            "maximum_labels_length": 175,
            "keep_checkpoint_max": 10,
            "average_last_checkpoints": 10,
        }
    rule = RULES.find(given_params.get("optimizer", params["optimizer"]))
    if rule is None or not issubclass(rule, Moments):
        del params["optimizer_params"]
    else:
        for flag in given_params:  # TF-Slim's flags stand beside optimizer_params
            params["optimizer_params"].pop(rule.aliases.get(flag), None)
    schedule = SCHEDULES.find(given_params.get("decay_type", params["decay_type"]))
    if schedule is not SCHEDULES[params["decay_type"]] or "decay" in given_params or rule is Lbfgs:
        del params["decay_type"], params["decay_params"]
    if rule is Lbfgs:
        del params["learning_rate"]
    return {"data": data, "params": params, "train": train}
