"""A layer is a set of keys from one source: a recipe, a stored run, a file, `--set`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from nmt.config import spellings
from nmt.config.schema import RunConfig
from nmt.config.validation import SECTIONS, describe
from nmt.config.yaml_file import Places, read_yaml
from nmt.errors import UserError
from nmt.optim.options import Path

Source = str | os.PathLike[str] | Mapping[str, Any] | RunConfig

# Keys of these maps make no sense beside those of another optimizer, schedule or tokenizer.
REPLACED_WHOLE = ("optimizer_params", "decay_params", "loss_scale_params", "subwords")
TOKENIZATIONS = ("source_tokenization", "target_tokenization")


class Rank(IntEnum):
    """The order of the layers. The higher wins, and within a rank the later."""

    RECIPE = 1
    STARTING_MODEL = 2
    STORED_RUN = 3
    FILE = 4
    SET = 5


class Entry(NamedTuple):
    path: Path
    value: Any  # never a map with keys: each of those is an entry
    is_dotted: bool = False  # it was named alone, as in `params.decay_params.warmup_steps`


@dataclass(frozen=True)
class Layer:
    rank: Rank
    name: str
    entries: tuple[Entry, ...]
    is_default: bool = False  # we chose it, so it only fills in what the user left open
    places: Places = field(default_factory=dict)
    faults: tuple[str, ...] = ()
    is_file: bool = False  # whose path is its name
    gives_way: Mapping[Path, Path] = field(default_factory=dict)  # an entry, to a key in any layer


def layers_of(source: Source, rank: Rank, name: str, is_default: bool = False) -> list[Layer]:
    """Each dotted key of a dict becomes a layer of its own, so that it changes only itself."""
    if isinstance(source, str | os.PathLike):
        keys, places, faults = read_yaml(name := os.fspath(source))
        faults += [describe(problem, places) for problem in spellings.rename(keys, places)]
        entries = tuple(_entries(keys))
        return [Layer(rank, name, entries, is_default, places, tuple(faults), is_file=True)]
    if isinstance(source, RunConfig):
        source = source.model_dump(exclude_unset=True)
    if not isinstance(source, Mapping):
        raise UserError(f"{name}: expected a path or a dict, not {type(source).__name__}")
    given = _plain(source)
    parts = [({key: value for key, value in given.items() if "." not in key}, 0)]
    for key in (key for key in given if "." in key):
        nested = given[key]
        for part in reversed(key.split(".")):
            nested = {part: nested}
        parts.append((nested, key.count(".") + 1))
    layers = []
    for keys, depth in parts:
        faults = [f"{name}: {problem}" for problem in spellings.rename(keys, {})]
        entries = tuple(_entries(keys, depth))
        places = dict.fromkeys((entry.path for entry in entries), name)
        layers.append(Layer(rank, name, entries, is_default, places, tuple(faults)))
    return layers


def _entries(keys: dict[str, Any], dotted_depth: int = 0, above: Path = ()) -> Iterator[Entry]:
    """A map that replaces those of lower layers is announced by an empty one."""
    for key, value in keys.items():
        path = (*above, key)
        if isinstance(value, dict) and value:
            is_whole = key in REPLACED_WHOLE or key in TOKENIZATIONS and "type" in value
            if is_whole and len(path) >= dotted_depth:
                yield Entry(path, {})
            yield from _entries(value, dotted_depth, path)
        elif value is not None or above or key not in SECTIONS:  # an empty section says nothing
            yield Entry(path, value, len(path) == dotted_depth)


def _plain(value: Any) -> Any:
    """A copy in YAML's types: Python programs pass paths, tuples and NumPy's numbers too."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
