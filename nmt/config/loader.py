"""Merges config files, left to right, and reports all of their faults at once."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path as FilePath
from typing import Any

import yaml

from nmt.config import spellings
from nmt.config.auto import auto_config
from nmt.config.schema import RunConfig
from nmt.config.yaml_reader import Places, read_yaml
from nmt.console import warn
from nmt.errors import UserError
from nmt.optim import spellings as optim_spellings
from nmt.optim.options import ParameterError, Path, Problem

CONFIG_FILE = "config.yml"
RESOLVED_HEADER = b"# The resolved config, written by nmt-main.\n"
SECTIONS: dict[str, Any] = {
    name: field.annotation
    for name, field in RunConfig.model_fields.items()
    if field.default_factory
}
_REPLACED_WHOLE = ("optimizer_params", "decay_params", "loss_scale_params", "subwords")
_TOKENIZATIONS = ("source_tokenization", "target_tokenization")


def load_config(
    files: Sequence[str | FilePath],
    overrides: dict[str, Any] | None = None,
    ignore_unknown_keys: bool = False,
    run_dir: str | None = None,
    data_dir: str | None = None,
) -> RunConfig:
    """Priority, from the lowest: defaults, `auto_config`, each file in turn, `overrides`."""
    data: dict[str, Any] = {}
    places: Places = {}
    faults: list[str] = []
    for file in files:
        layer, layer_places, layer_faults = read_yaml(file)
        faults += layer_faults
        faults += [_describe(p, layer_places) for p in spellings.rename(layer, layer_places)]
        data, places = merge(data, layer), places | layer_places
    data = merge(data, overrides or {})
    if run_dir and data.get("model_dir"):
        data["model_dir"] = os.path.join(run_dir, str(data["model_dir"]))
    _add_implied_keys(data)
    faults += _resolve_data_files(data, places, data_dir)
    problems = list(spellings.drop_unused(data))
    config = None
    while config is None:
        try:
            config = RunConfig.parse(data)
        except ParameterError as error:
            # Unknown keys hide the faults between known ones, so look again without them.
            unknown = [p for p in error.problems if p.unknown_key and _remove(data, p.path)]
            if not unknown:
                problems += error.problems
                break
            for problem in map(_with_right_section, unknown):
                if ignore_unknown_keys:
                    warn(_describe(problem, places))
                else:
                    problems.append(problem)
    if config and config.model.type:
        try:
            config.model.architecture(config.params.dropout)
        except ParameterError as error:
            problems += error.problems
    faults += [_describe(problem, places) for problem in problems]
    if faults or config is None:
        raise UserError("\n".join(faults))
    return config


def dump_config(config: RunConfig) -> bytes:
    def quote_if_needed(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
        is_word = text[:1].isalpha() and text != "None"  # others might be read back as numbers
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else "'")

    dumper: Any = type("Dumper", (yaml.SafeDumper,), {})
    dumper.add_representer(str, quote_if_needed)
    text = yaml.dump(config.to_dict(), Dumper=dumper, sort_keys=False, allow_unicode=True)
    return RESOLVED_HEADER + text.encode()


def merge(base: dict[str, Any], layer: dict[str, Any], top: bool = True) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        if top and key in SECTIONS and value is None:
            continue  # an empty section
        whole = key in _REPLACED_WHOLE or key in _TOKENIZATIONS and _names_a_type(value)
        if isinstance(value, dict) and isinstance(base.get(key), dict) and not whole:
            value = merge(base[key], value, top=False)
        merged[key] = value
    return merged


def _names_a_type(value: Any) -> bool:
    return isinstance(value, dict) and "type" in value


def _add_implied_keys(data: dict[str, Any]) -> None:
    model, params = spellings.section_of(data, "model"), spellings.section_of(data, "params")
    model_type = str(model.get("type", ""))
    implied: dict[str, Any] = {}
    if str(data.get("auto_config")).lower() in ("true", "yes", "on", "t", "y", "1", "1.0"):
        implied = auto_config(model_type, params)
        data["auto_config"] = False  # its keys are spelled out from here on
    if model_type.upper().endswith("FP16"):
        implied = merge(implied, {"train": {"precision": "float16"}})
    data.update(merge(implied, data))


def _resolve_data_files(data: dict[str, Any], places: Places, data_dir: str | None) -> list[str]:
    """Reads tokenization files, and finds files in `data_dir` or, as v2 does, in `model_dir`."""
    section, faults = data.get("data"), []
    if not isinstance(section, dict):
        return []

    def locate(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner: locate(inner, item) for inner, item in value.items()}
        if isinstance(value, list):
            return [locate(key, item) for item in value]
        is_path = key.endswith(("file", "vocabulary", "tokenization", "_path", "model", "weights"))
        if not is_path or not isinstance(value, str) or not value:
            return value
        candidates = [os.path.join(data_dir or "", value), value]
        candidates.append(os.path.join(str(data.get("model_dir") or ""), value))
        return next(filter(os.path.exists, candidates), value)

    for key in _TOKENIZATIONS:
        if isinstance(section.get(key), str):
            section[key], inner_places, inner_faults = read_yaml(locate(key, section[key]))
            places.update({("data", key, *path): place for path, place in inner_places.items()})
            faults += inner_faults
    data["data"] = locate("data", section)
    return faults


def _remove(data: Any, path: Path) -> bool:
    with suppress(KeyError, IndexError, TypeError):
        for key in path[:-1]:
            data = data[key]
        del data[path[-1]]
        return True
    return False


def known_keys(section: str) -> Iterator[str]:
    yield from SECTIONS[section].model_fields
    yield from SECTIONS[section].aliases
    yield from (old for home, old in spellings.RENAMED if home == section)
    yield from spellings.NOT_IMPLEMENTED.get(section, ())
    yield from spellings.WITHOUT_EFFECT.get(section, ())
    if section == "params":
        yield from optim_spellings.TRANSLATED_KEYS


def _with_right_section(problem: Problem) -> Problem:
    key = str(problem.path[-1])
    homes = [f"under {section}" for section in SECTIONS if key in known_keys(section)]
    if key in RunConfig.model_fields:
        homes = ["at the top level, not indented"]
    if not homes:
        return problem
    return problem._replace(message=f"unknown key here; it belongs {' or '.join(homes)}")


def _describe(problem: Problem, places: Places) -> str:
    """Prefixes the key's line. A key that translation moved is found by its last name."""
    path = problem.path
    moved = [known for known in places if known[:1] == path[:1] and known[-1:] == path[-1:]]
    enclosing = [path[:length] for length in range(len(path) - 1, 0, -1)]
    place = next((places[known] for known in (path, *moved, *enclosing) if known in places), "")
    return f"{place}: {problem}" if place else str(problem)
