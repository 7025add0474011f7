"""Turns layers into one frozen config, in which each value knows its origin.

    recipes < the starting model < the stored run < files < --set

A run's defaults follow from the user's keys and from facts, so they are found later. They are put
under what is there, with `over`. No value is ever rewritten.
"""

import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

from nmt.config.auto import auto_config
from nmt.config.layers import TOKENIZATIONS, Layer, Rank, Source, layers_of
from nmt.config.merging import Winner, is_open, last_value, put, winners
from nmt.config.model_file import model_layer
from nmt.config.schema import RunConfig
from nmt.config.validation import validated
from nmt.config.yaml_file import Places, read_yaml
from nmt.optim.options import Problem

CORPUS_KEYS = ("train_file", "eval_file", "file", "glossary")  # each may be a folder or a pattern
# By their ends.
PATH_KEYS = tuple("file vocabulary tokenization _path model weights alignments glossary".split())


class Reading(NamedTuple):
    ignore_unknown_keys: bool = False
    run_dir: str | None = None
    data_dir: str | None = None


class Setting(NamedTuple):
    key: str
    value: Any
    origin: str


class _Draft(RunConfig):
    """Lets pass the conflicts that a run's defaults may yet settle."""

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
        return resolve([*lower, *self.layers], self.reading)

    def final(self) -> RunConfig:
        return _config(RunConfig, self.layers, self.winners, self.reading)

    @property
    def config_files(self) -> list[str]:
        """The YAML and model files that the layers were read from."""
        folders = [self.reading.data_dir or "", "", self.config.model_dir or ""]
        tokenizations = [
            _found(key[-1], entry.value, folders)
            for key, entry, _ in self.winners
            if key[-1] in TOKENIZATIONS and isinstance(entry.value, str)
        ]
        configs = [layer.name for layer in self.layers if layer.is_file]
        return [*configs, *tokenizations]

    @property
    def settings(self) -> tuple[Setting, ...]:
        """Every value that is not the schema's default, by key."""
        found = (
            Setting(".".join(map(str, key)), entry.value, layer.places.get(entry.path, layer.name))
            for key, entry, layer in self.winners
            if not is_open(entry)
        )
        return tuple(sorted(found, key=lambda setting: setting.key))


def users_layers(
    config: Source | Sequence[Source], overrides: Mapping[str, Any] | None = None
) -> list[Layer]:
    sources: Any = config if isinstance(config, list | tuple) else [config]
    layers: list[Layer] = []
    for source in sources:
        if isinstance(source, str | os.PathLike) and (path := os.fspath(source)).endswith(".py"):
            layers.append(model_layer(path))
        else:
            layers += layers_of(source, Rank.FILE, "config")
    return layers + layers_of(overrides or {}, Rank.SET, "overrides")


def resolve(layers: Sequence[Layer], reading: Reading | None = None) -> ResolvedConfig:
    layers, reading = sorted(layers, key=lambda layer: layer.rank), reading or Reading()
    lowest = sum(layer.rank == Rank.RECIPE for layer in layers)
    found = winners([*layers[:lowest], *_implied(layers), *layers[lowest:]])
    return ResolvedConfig(_config(_Draft, layers, found, reading), layers, found, reading)


def _implied(layers: Sequence[Layer]) -> list[Layer]:
    """The recipes that the user asks for by name."""
    written = [layer for layer in layers if not layer.is_default]
    model_type, implied = str(last_value(written, "model", "type") or ""), []
    if _is_on(last_value(written, "auto_config")):
        entries = (e for layer in written for e in layer.entries if e.path[:-1] == ("params",))
        params = {str(entry.path[1]): entry.value for entry in entries}
        implied += layers_of(auto_config(model_type, params), Rank.RECIPE, "auto_config")
    if model_type.upper().endswith("FP16"):
        implied += layers_of({"train.precision": "float16"}, Rank.RECIPE, model_type)
    return implied


def _is_on(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "t", "y", "1", "1.0")


def _config(
    schema: type[RunConfig], layers: Sequence[Layer], found: Sequence[Winner], reading: Reading
) -> RunConfig:
    places: Places = {path: place for layer in layers for path, place in layer.places.items()}
    faults = [fault for layer in layers for fault in layer.faults]
    model_dir = last_value(layers, "model_dir")
    if reading.run_dir and model_dir:
        model_dir = os.path.join(reading.run_dir, str(model_dir))
    folders = [reading.data_dir or "", "", str(model_dir or "")]  # the last, as OpenNMT-tf does
    data: dict[str, Any] = {}

    def read_tokenization(key: Any) -> None:
        section = data.get("data")
        if key in TOKENIZATIONS and isinstance(section, dict) and isinstance(section.get(key), str):
            section[key], inner_places, inner_faults = read_yaml(_found(key, section[key], folders))
            places.update({("data", key, *path): place for path, place in inner_places.items()})
            faults.extend(inner_faults)

    for _, entry, _ in found:
        if entry.is_dotted and len(entry.path) > 2:  # it may change one key of such a file
            read_tokenization(entry.path[1])
        put(data, entry._replace(value=deepcopy(entry.value)))  # validation edits its input
    for key in TOKENIZATIONS:
        read_tokenization(key)
    data |= {"model_dir": model_dir, "data": _found("data", data.get("data"), folders)}
    if _is_on(data.get("auto_config")):
        data["auto_config"] = False  # its keys are spelled out from here on
    return validated(schema, data, places, faults, reading.ignore_unknown_keys)


def _found(key: Any, value: Any, folders: list[str]) -> Any:
    """Puts before each path the first of the folders that holds it."""
    if key == "corpora" and isinstance(value, dict):  # one may have the name of a key
        return {name: _found("", keys, folders) for name, keys in value.items()}
    if isinstance(value, dict) and key != "glossary":  # whose keys are terms
        return {inner: _found(inner, item, folders) for inner, item in value.items()}
    if isinstance(value, list):
        return [_found(key, item, folders) for item in value]
    if not key.endswith(PATH_KEYS) or not isinstance(value, str) or not value:
        return value
    for folder in folders:
        if os.path.exists(path := os.path.join(folder, value)):
            return path
        pattern = os.path.join(glob.escape(folder), value)
        if key in CORPUS_KEYS and any(glob.iglob(pattern, recursive=True)):
            return pattern
    return value
