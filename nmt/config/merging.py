"""Which entries of the layers count. This is the one place where configs are merged."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from nmt.config.data import EvalSet
from nmt.config.layers import REPLACED_WHOLE, TOKENIZATIONS, Entry, Layer
from nmt.config.model import DROPOUTS
from nmt.config.schema import ParamsConfig
from nmt.optim.options import Path, choose
from nmt.optim.rules import RULES
from nmt.optim.schedules import SCHEDULES
from nmt.optim.spellings import FLAT_KEYS, SHARED_KEYS, SLIM_FLAGS

# Other ways to say the same. A key hides these in every lower layer.
_RIVALS = {
    "model.num_layers": "model.encoder_layers model.decoder_layers",
    "data.train_file": "data.train_features_file data.train_labels_file",
    "data.train_features_file": "data.train_file",
    "data.eval_file": "data.eval_features_file data.eval_labels_file",
    "data.eval_features_file": "data.eval_file",
    "data.train_files_weights": "data.train_files_shares",
    "data.train_files_shares": "data.train_files_weights",
    "params.decay": "params.decay_params",
    "params.start_decay_at": "params.start_decay_steps",
    "params.start_decay_steps": "params.start_decay_at",
    "train.single_pass": "train.max_epochs",
    "train.max_epochs": "train.single_pass",
}
# What a key of the user's settles in another way, so that our defaults for these give way.
_OVERRULES = {
    "model.type": "model",
    "params.dropout": " ".join(f"model.{key}" for key in DROPOUTS),
    "params.beam_width": "params.num_hypotheses",
    "eval.eval_delay": "eval.steps",
} | dict.fromkeys(
    ["train.max_step", "train.max_epochs", "train.single_pass"],
    "train.max_epochs eval.early_stopping",
)
# Elsewhere null undoes the user's earlier layers, and leaves the key to our defaults.
_NULL_IS_OFF = {("params", "decay_type"), ("params", "weight_decay"), ("eval", "early_stopping")}


class Winner(NamedTuple):
    key: Path  # in our spelling
    entry: Entry
    layer: Layer


def winners(layers: Sequence[Layer]) -> list[Winner]:
    """The entries that no higher layer hides, from the lowest layer up."""
    layers = sorted(layers, key=lambda layer: layer.rank)
    aliases = {
        "optimizer_params": _aliases(last_value(layers, "params", "optimizer"), RULES),
        "decay_params": _aliases(last_value(layers, "params", "decay_type"), SCHEDULES),
    }
    from_users: set[Path] = set()  # what the higher layers hide from each kind of entry
    from_defaults: set[Path] = set()
    from_default_maps: set[Path] = set()
    found: list[Winner] = []
    for layer in reversed(layers):
        hidden = from_defaults if layer.is_default else from_users
        given = (
            path for path, to in layer.gives_way.items() if last_value(layers, *to) is not None
        )
        hidden = hidden.union(given)
        own = [Winner(_our_spelling(e.path, aliases), e, layer) for e in layer.entries]
        own = [
            Winner(key, entry, layer)
            for key, entry, _ in own
            if hidden.isdisjoint([key, *(entry.path[: n + 1] for n in range(len(entry.path)))])
            and not (layer.is_default and not entry.is_dotted and key[:2] in from_default_maps)
        ]
        found[:0] = own
        for key, entry, _ in own:
            if entry.value != {} or key[-1] in (*REPLACED_WHOLE, *TOKENIZATIONS):
                from_users.add(key)
            if is_open(entry):
                continue
            from_defaults.add(key)
            if len(key) > 2 and key[1] in REPLACED_WHOLE and not entry.is_dotted:
                from_default_maps.add(key[:2])
            if entry.value is not False and entry.value != []:
                rivals = _listed(_RIVALS, entry.path)
                from_users |= rivals
                from_defaults |= rivals if layer.is_default else rivals | _listed(_OVERRULES, key)
    return found


def is_open(entry: Entry) -> bool:
    """Whether the entry gives no value of its own."""
    if entry.path == ("train", "effective_batch_size") and str(entry.value) == "0":
        return True
    return entry.value == {} or entry.value is None and entry.path not in _NULL_IS_OFF


def put(data: dict[Any, Any], entry: Entry) -> None:
    """Writes a winner into nested data, over those of lower layers."""
    *parents, key = entry.path
    for parent in [*parents, key] if entry.value == {} else parents:
        if not isinstance(data.get(parent), dict):
            data[parent] = {}
        data = data[parent]
    if entry.value != {} and not (is_open(entry) and key in data):
        data[key] = entry.value


def last_value(layers: Sequence[Layer], *path: str | int) -> Any:
    entries = (entry for layer in reversed(layers) for entry in layer.entries)
    return next((entry.value for entry in entries if entry.path == path), None)


def _our_spelling(path: Path, aliases: dict[str, dict[str, str]]) -> Path:
    """Translation comes after merging, as an old spelling can bring its toolkit's defaults."""
    match path:
        case ("params", "optimizer_params", str(key)) if key in SHARED_KEYS:
            return "params", SHARED_KEYS[key]
        case ("params", str(name), str(key)) if name in aliases:
            return "params", name, aliases[name].get(key, key)
        case ("params", str(key)) if key in (*SLIM_FLAGS, *FLAT_KEYS):
            home = "optimizer_params" if key in SLIM_FLAGS else "decay_params"
            return _our_spelling(("params", home, key), aliases)
        case ("params", str(key)):
            return "params", {"decay": "decay_type", **ParamsConfig.aliases}.get(key, key)
        case ("data", "eval_sets", name, str(key)):
            return "data", "eval_sets", name, EvalSet.aliases.get(key, key)
    return path


def _aliases(name: Any, registry: dict[str, Any]) -> dict[str, str]:
    try:
        return dict(registry[choose(str(name), registry)].aliases)
    except ValueError:  # one of Keras's, or a fault that validation will report
        return {}


def _listed(table: dict[str, str], path: Path) -> set[Path]:
    return {tuple(key.split(".")) for key in table.get(".".join(map(str, path)), "").split()}
