"""Rewrites a checkpoint of an earlier format as today's, in memory. Its files do not change.

No other module knows of earlier formats. To change what a checkpoint stores, or what its cursor
points into, raise `FORMAT` and add a function to `_MIGRATIONS`.
"""

from typing import Any

FORMAT = 2

Data = dict[str, Any]


def migrate(state: Data, settings: Data) -> list[str]:
    """Edits the contents of `state.json` and `config.yml` in place.

    Returns the notices to give if the run is resumed.
    """
    notices: list[str] = []
    for number in range(state["format"], FORMAT):
        notices += _MIGRATIONS[number](state, settings)
    state["format"] = FORMAT
    return notices


def _from_format_1(state: Data, settings: Data) -> list[str]:
    """Releases 0.1.0 to 0.4.0. Only the last has today's packer and readers."""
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
    state["optimizer_defaults"] = _optimizer_defaults(settings["params"])

    notices = []
    if progress.pop("packing", 1) == 1:
        progress["cursor"] = [progress["cursor"][0], 0]
        notices.append(
            "the run began before nmt 0.4.0, which packs pairs in another order; it goes on from "
            "the start of its window, so up to 2,048 pairs are read again"
        )
    corpus_files = [corpus.get("file") for corpus in data.get("corpora", {}).values()]
    if not has_todays_readers and any([data.get("train_file"), *corpus_files]):
        progress["data"] = None  # that digest was of the old readers' pairs
        notices.append(
            "its TSV and TMX files are now read as a new run reads them, where a TSV file's header "
            "sets the direction; `nmt-main check` shows the pairs' counts"
        )
    return notices


def _optimizer_defaults(params: Data) -> Data:
    """Format 1 did not mark which values were defaults, so all that may have been one are kept."""
    rule = ["optimizer", "optimizer_params", "learning_rate"]
    if params["optimizer"] == "Muon":
        rule += ["weight_decay", "scale_weight_decay"]
    schedule = []
    if params.get("decay_type") in ("WarmupStableDecay", "InvSqrtDecay"):
        schedule = ["decay_type", "decay_params"]
    return {
        "rule": {key: params[key] for key in rule if key in params},
        "schedule": {key: params[key] for key in schedule},
    }


_MIGRATIONS = {1: _from_format_1}
