"""Turns layers into one frozen config, in which each value knows its origin.

    recipes < the starting model < the stored run < files < --set

A run's defaults follow from the user's keys and from facts, so they are found later. They are put
under what is there, with `over`. No value is ever rewritten.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from nmt.config.layers import TOKENIZATIONS, Layer, Rank, Source, layers_of
from nmt.config.merging import Winner, is_unset, last_value, put, winners
from nmt.config.model_file import model_layer
from nmt.config.paths import locate, map_paths
from nmt.config.schema import RunConfig
from nmt.config.spellings import auto_config, section_of
from nmt.config.validation import validated
from nmt.config.yaml_file import Places, read_yaml
from nmt.optim.options import Problem


class Reading(NamedTuple):
    """The flags that change how a config is read."""

    ignore_unknown_keys: bool = False
    run_dir: str | None = None  # `model_dir` is relative to it
    data_dir: str | None = None

    def folders(self, model_dir: Any) -> list[str]:
        """Where to look for data files, in order. OpenNMT-tf looks in the run folder too."""
        return [self.data_dir or "", "", str(model_dir or "")]


class Setting(NamedTuple):
    key: str
    value: Any
    origin: str


class _Provisional(RunConfig):
    """Allows the conflicts that a run's defaults may yet settle."""

    def conflicts(self) -> Iterator[Problem]:
        undecided = ("decay_type", "num_hypotheses", "n_best")
        return (problem for problem in super().conflicts() if problem.path[-1] not in undecided)


@dataclass(frozen=True)
class ResolvedConfig:
    config: RunConfig  # so far; `final` gives the one to run with
    layers: Sequence[Layer]
    winners: Sequence[Winner]
    reading: Reading

    def over(self, *lower: Layer) -> "ResolvedConfig":
        """Adds layers, each below the present ones of its rank."""
        return resolve([*lower, *self.layers], self.reading)

    def overridden(self, keys: dict[str, Any], origin: str) -> "ResolvedConfig":
        return resolve([*self.layers, *layers_of(keys, Rank.SET, origin)], self.reading)

    def final(self) -> RunConfig:
        """The config, checked now for every conflict."""
        return _build(RunConfig, self.layers, self.winners, self.reading)

    @property
    def config_files(self) -> list[str]:
        """The YAML and model files that the layers were read from."""
        files = [layer.name for layer in self.layers if layer.is_file]
        folders = self.reading.folders(self.config.model_dir)
        for key, entry, _ in self.winners:
            if key[-1] in TOKENIZATIONS and isinstance(entry.value, str):
                files.append(locate(str(key[-1]), entry.value, folders))
        return files

    @property
    def settings(self) -> tuple[Setting, ...]:
        """Every value that a layer gave, sorted by key."""
        found = (
            Setting(".".join(map(str, key)), entry.value, layer.places.get(entry.path, layer.name))
            for key, entry, layer in self.winners
            if not is_unset(entry)
        )
        return tuple(sorted(found, key=lambda setting: setting.key))


def users_layers(
    config: Source | Sequence[Source], overrides: Mapping[str, Any] | None = None
) -> list[Layer]:
    """The layers of YAML files, model files and dicts, and then those of `overrides`."""
    sources: Any = config if isinstance(config, list | tuple) else [config]
    layers: list[Layer] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".py"):
            layers.append(model_layer(os.fspath(source)))
        else:
            layers += layers_of(source, Rank.FILE, "config")
    return layers + layers_of(overrides or {}, Rank.SET, "overrides")


def resolve(layers: Sequence[Layer], reading: Reading | None = None) -> ResolvedConfig:
    """Merges and validates the layers, or raises a `UserError` that lists every fault."""
    reading = reading or Reading()
    layers = sorted(layers, key=attrgetter("rank"))
    found = winners(sorted([*layers, *_named_recipes(layers)], key=attrgetter("rank")))
    return ResolvedConfig(_build(_Provisional, layers, found, reading), layers, found, reading)


def _named_recipes(layers: Sequence[Layer]) -> list[Layer]:
    """The recipes that the user asks for: `auto_config`, and float16 by the model's name."""
    written = [layer for layer in layers if not layer.is_default]
    model_type = str(last_value(written, "model", "type") or "")
    recipes = []
    if _is_on(last_value(written, "auto_config")):
        entries = [entry for layer in written for entry in layer.entries]
        params = {str(e.path[-1]): e.value for e in entries if e.path[:-1] == ("params",)}
        recipes += layers_of(auto_config(model_type, params), Rank.RECIPE, "auto_config")
    if model_type.upper().endswith("FP16"):
        recipes += layers_of({"train.precision": "float16"}, Rank.RECIPE, model_type)
    return recipes


def _is_on(value: Any) -> bool:
    """Reads a switch as validation will."""
    return str(value).lower() in ("true", "yes", "on", "t", "y", "1", "1.0")


def _build(
    schema: type[RunConfig], layers: Sequence[Layer], found: Sequence[Winner], reading: Reading
) -> RunConfig:
    """Nests the winning entries, finds the files that they name, and validates the whole."""
    places: Places = {path: place for layer in layers for path, place in layer.places.items()}
    faults = [fault for layer in layers for fault in layer.faults]
    model_dir = last_value(layers, "model_dir")
    if reading.run_dir and model_dir:
        model_dir = os.path.join(reading.run_dir, str(model_dir))
    find = partial(locate, folders=reading.folders(model_dir))
    keys: dict[str, Any] = {}

    def read_tokenization_file(key: str) -> None:
        """If the key names a YAML file, that file's keys take the name's place."""
        section = section_of(keys, "data")
        if isinstance(section.get(key), str):
            section[key], file_places, file_faults = read_yaml(find(key, section[key]))
            places.update({("data", key, *path): place for path, place in file_places.items()})
            faults.extend(file_faults)

    for _, entry, _ in found:
        if entry.is_dotted and len(entry.path) > 2 and entry.path[1] in TOKENIZATIONS:
            read_tokenization_file(str(entry.path[1]))  # the entry changes one key of the file
        put(keys, entry._replace(value=deepcopy(entry.value)))  # validation edits its input
    for key in TOKENIZATIONS:
        read_tokenization_file(key)
    keys["model_dir"] = model_dir
    keys["data"] = map_paths(keys.get("data"), find)
    if _is_on(keys.get("auto_config")):
        keys["auto_config"] = False  # its keys are spelled out from here on
    return validated(schema, keys, places, faults, reading.ignore_unknown_keys)
