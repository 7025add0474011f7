"""Rewrites a checkpoint of an earlier format as today's, in memory. Its files do not change.

No other module knows of earlier formats. To change what a checkpoint stores, or what its cursor
points into, raise `FORMAT` and add a function to `_MIGRATIONS`.
"""

import re
from typing import Any

from nmt.config.model import Architecture
from nmt.model.family import family_name

FORMAT = 2

Data = dict[str, Any]


def migrate(state: Data, settings: Data, model: Data) -> list[str]:
    """Edits the contents of `state.json`, `config.yml` and `model.json` in place.

    Returns the notices to give if the run is resumed.
    """
    notices: list[str] = []
    for number in range(state["format"], FORMAT):
        notices += _MIGRATIONS[number](state, settings, model)
    state["format"] = FORMAT
    return notices


def _from_format_1(state: Data, settings: Data, model: Data) -> list[str]:
    """Releases 0.1.0 to 0.4.0. Only the last has today's packer, and reads TSV and TMX as today."""
    data = settings["data"]
    has_todays_readers = data.pop("reader_version", 1) == 2
    if "progress" not in state:  # an average or an imported model
        return []

    progress = state["progress"]
    progress.setdefault("late", 0)
    progress.setdefault("borders", [])
    state.setdefault("defaults", {})
    state.setdefault("added_tokens", {})
    state.setdefault("auto_precision", None)
    overrides = state.get("overrides", [])
    state["overrides"] = [entry for entry in overrides if entry[0] != ["data", "reader_version"]]
    architecture = Architecture.parse(model["architecture"])
    state["optimizer_defaults"] = _optimizer_defaults(settings, architecture)
    # Kept encoder outputs would round otherwise, and the run would not resume to the bit.
    state["defaults"].setdefault("train", {})["cache_encoder"] = False
    settings["train"]["cache_encoder"] = False
    _keep_metrics(settings["eval"], state["defaults"].setdefault("eval", {}))

    notices = []
    if progress.pop("packing", 1) == 1:
        notices.append(
            "the run began before nmt 0.4.0, which packs pairs in another order; it goes on from "
            "the start of its window, so up to 2,048 pairs are read again"
        )
    corpus_files = [corpus.get("file") for corpus in data.get("corpora", {}).values()]
    if not has_todays_readers and any([data.get("train_file"), *corpus_files]):
        progress["data"] = None  # that digest was of the old readers' pairs
        notices.append(
            "the run's TSV and TMX files are now read as a new run reads them, where a TSV file's "
            "header sets the direction; `nmt-main check` shows the pairs' counts"
        )
    if notices:  # the window has other rows now
        progress["cursor"] = [progress["cursor"][0], 0]
    unchanged = r"(?i)\.(tsv|tab|txt|csv|jsonl|parquet|tmx|tbx|xlf|\w*xliff)\b[^/]*$"
    given = data.get("train_file")
    paths = [*(given if isinstance(given, list) else [given]), *corpus_files]
    if any(path and not re.search(unchanged, path) for path in paths):
        notices.append(
            "a workbook's numbers and dates are now read as its cells show them, and a PO file's "
            "octal escapes as characters; any such pairs of the run change from here on"
        )
    return notices


def _keep_metrics(evaluation: Data, defaults: Data) -> None:
    """`best/` followed BLEU by default and early stopping the loss, which a length turned off."""
    stopping = evaluation.get("early_stopping")
    if not stopping:
        defaults.pop("early_stopping", None)
    if "best_metric" not in evaluation:
        metric = "bleu" if "bleu" in evaluation["scorers"] else "loss"
        metric = stopping["metric"] if stopping else metric
        evaluation["best_metric"] = defaults["best_metric"] = metric
    elif stopping and stopping["metric"] == "loss" != evaluation["best_metric"]:
        defaults["early_stopping"] = stopping


def _optimizer_defaults(settings: Data, architecture: Architecture) -> Data:
    """The recipe that 0.4.0 applied on every resume. `settings` mixes it with the user's keys."""
    params, is_tuned = settings["params"], settings["train"].get("init_from")
    name, family = params["optimizer"], family_name(architecture)
    is_fast = name == "Muon" and architecture.qk_norm
    if name == "Muon":
        rule = {"optimizer": name, "optimizer_params": params.get("optimizer_params", {})}
        rule["learning_rate"] = 0.02 if is_fast else 0.01
        rule |= {"weight_decay": 0.03, "scale_weight_decay": True}
    elif name == "Adafactor" and is_tuned and family == "t5":
        rule = {"optimizer": name, "learning_rate": params.get("learning_rate")}
    else:
        rate = 0.003 * min(1, 128 / architecture.num_units) ** 0.75
        if is_tuned:
            rate = {"t5": 5e-4, "marian": 5e-5, "m2m100": 5e-5}.get(family, rate / 5)
            rate *= 4 if params.get("lora") else 1
        rule = {"optimizer": "Adam", "optimizer_params": {"beta_2": 0.98}}
        rule["learning_rate"] = float(f"{rate:.2g}")
    schedule = {"max_warmup": 4000, "endless_warmup": 400, "decay_share": 0.7}
    return {"rule": rule, "schedule": schedule | {"warmup_divisor": 32 if is_fast else 8}}


_MIGRATIONS = {1: _from_format_1}
