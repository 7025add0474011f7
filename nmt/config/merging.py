"""Which entries of the layers count. This is the one place where configs are merged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from nmt.config.corpora import EvalSet
from nmt.config.layers import REPLACED_WHOLE, TOKENIZATIONS, Entry, Layer
from nmt.config.model import DROPOUTS
from nmt.config.schema import ParamsConfig
from nmt.optim.options import Path
from nmt.optim.rules import RULES
from nmt.optim.schedules import SCHEDULES
from nmt.optim.spellings import FLAT_KEYS, SHARED_KEYS, SLIM_FLAGS

# Other ways to say the same thing. A key hides its alternatives in every lower layer.
_ALTERNATIVES = {
    "model.num_layers": ["model.encoder_layers", "model.decoder_layers"],
    "data.train_file": ["data.train_features_file", "data.train_labels_file"],
    "data.train_features_file": ["data.train_file"],
    "data.eval_file": ["data.eval_features_file", "data.eval_labels_file"],
    "data.eval_features_file": ["data.eval_file"],
    "data.train_files_weights": ["data.train_files_shares"],
    "data.train_files_shares": ["data.train_files_weights"],
    "params.decay": ["params.decay_params"],
    "params.start_decay_at": ["params.start_decay_steps"],
    "params.start_decay_steps": ["params.start_decay_at"],
    "train.single_pass": ["train.max_epochs"],
    "train.max_epochs": ["train.single_pass"],
}
# The defaults that no longer apply once the user has set a key.
_CANCELLED_DEFAULTS = {
    "model.type": ["model"],
    "params.dropout": [f"model.{key}" for key in DROPOUTS],
    "params.beam_width": ["params.num_hypotheses"],
    "data.subwords.model": ["data.subwords.case_marks"],
    "eval.eval_delay": ["eval.steps"],
    "train.max_step": ["train.max_epochs"],
}
# Elsewhere null undoes the user's earlier layers, and leaves the key to our defaults.
_NULL_IS_OFF = {
    ("params", "decay_type"),
    ("params", "weight_decay"),
    ("params", "guided_alignment_type"),
    ("eval", "early_stopping"),
}


class Winner(NamedTuple):
    key: Path  # the entry's path, in our spelling
    entry: Entry
    layer: Layer


def winners(layers: Sequence[Layer]) -> list[Winner]:
    """The entries that no higher layer hides. Both they and `layers` go from the lowest up."""
    rule = RULES.find(last_value(layers, "params", "optimizer"))
    schedule = SCHEDULES.find(last_value(layers, "params", "decay_type"))
    aliases = {
        "optimizer_params": rule.aliases if rule else {},
        "decay_params": schedule.aliases if schedule else {},
    }
    has_dropout = last_value(layers, "params", "dropout") is not None
    hidden = _Hidden()
    found: list[Winner] = []
    for layer in reversed(layers):
        own = [Winner(_our_spelling(entry.path, aliases), entry, layer) for entry in layer.entries]
        own = [winner for winner in own if not hidden.covers(winner)]
        if layer.is_model_file and has_dropout:
            own = [winner for winner in own if winner.key[-1] not in DROPOUTS]
        for winner in own:  # only now, since a layer hides nothing from itself
            hidden.add(winner)
        found = own + found
    return found


class _Hidden:
    """The keys that the layers seen so far hide from those below them."""

    def __init__(self) -> None:
        self.from_users: set[Path] = set()  # from the layers that the user wrote
        self.from_defaults: set[Path] = set()
        self.replaced_maps: set[Path] = set()  # defaults add to these only by dotted keys

    def covers(self, candidate: Winner) -> bool:
        key, entry, layer = candidate
        if layer.is_default and not entry.is_dotted and key[:2] in self.replaced_maps:
            return True
        hidden = self.from_defaults if layer.is_default else self.from_users
        enclosing = [entry.path[:length] for length in range(1, len(entry.path) + 1)]
        return key in hidden or not hidden.isdisjoint(enclosing)

    def add(self, winner: Winner) -> None:
        key, entry, layer = winner
        if entry.value != {} or key[-1] in (*REPLACED_WHOLE, *TOKENIZATIONS):
            self.from_users.add(key)
        if is_unset(entry):
            return
        self.from_defaults.add(key)
        # The defaults for `subwords` suit whichever of its keys the user gives.
        if len(key) > 2 and key[1] in REPLACED_WHOLE and key[0] != "data" and not entry.is_dotted:
            self.replaced_maps.add(key[:2])
        if entry.value is False or entry.value == []:
            return
        alternatives = _look_up(_ALTERNATIVES, entry.path)
        self.from_users |= alternatives
        self.from_defaults |= alternatives
        if not layer.is_default:
            self.from_defaults |= _look_up(_CANCELLED_DEFAULTS, key)


def is_unset(entry: Entry) -> bool:
    """True if the entry gives no value, and so leaves its key to the defaults."""
    if entry.path == ("train", "effective_batch_size") and str(entry.value) == "0":
        return True
    return entry.value == {} or (entry.value is None and entry.path not in _NULL_IS_OFF)


def put(data: dict[Any, Any], entry: Entry) -> None:
    """Writes a winning entry into nested data, over those of lower layers."""
    *parents, key = entry.path
    is_map = entry.value == {}
    for name in entry.path if is_map else parents:
        if not isinstance(data.get(name), dict):
            data[name] = {}
        data = data[name]
    if not is_map and (key not in data or not is_unset(entry)):
        data[key] = entry.value


def last_value(layers: Sequence[Layer], *path: str | int) -> Any:
    """The value at `path` in the highest layer that has one, or None."""
    entries = (entry for layer in reversed(layers) for entry in layer.entries)
    return next((entry.value for entry in entries if entry.path == path), None)


def _our_spelling(path: Path, aliases: Mapping[str, Mapping[str, str]]) -> Path:
    """Only for comparing. Entries are respelled after merging: a spelling can imply defaults."""
    match path:
        case ("params", "optimizer_params", str(key)) if key in SHARED_KEYS:
            return "params", SHARED_KEYS[key]
        case ("params", str(name), str(key)) if name in aliases:
            return "params", name, aliases[name].get(key, key)
        case ("params", str(key)) if key in (*SLIM_FLAGS, *FLAT_KEYS):
            home = "optimizer_params" if key in SLIM_FLAGS else "decay_params"
            return _our_spelling(("params", home, key), aliases)
        case ("params", "decay"):
            return "params", "decay_type"
        case ("params", str(key)):
            return "params", ParamsConfig.aliases.get(key, key)
        case ("data", "eval_sets", name, str(key)):
            return "data", "eval_sets", name, EvalSet.aliases.get(key, key)
    return path


def _look_up(table: dict[str, list[str]], path: Path) -> set[Path]:
    return {tuple(key.split(".")) for key in table.get(".".join(map(str, path)), [])}
