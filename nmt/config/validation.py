"""Validates merged keys, and reports all of their faults at once, each with its place."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from nmt.config import spellings
from nmt.config.schema import RunConfig
from nmt.config.yaml_file import Places
from nmt.console import warn
from nmt.errors import UserError
from nmt.optim import spellings as optim_spellings
from nmt.optim.options import ParameterError, Path, Problem

SECTIONS: dict[str, Any] = {
    name: field.annotation
    for name, field in RunConfig.model_fields.items()
    if field.default_factory
}


def validated(
    schema: type[RunConfig],
    data: dict[str, Any],
    places: Places,
    faults: list[str],
    ignore_unknown_keys: bool,
) -> RunConfig:
    """Returns the config, or raises a `UserError` with the `faults` of reading and its own."""
    problems = list(spellings.drop_unused(data))
    config = None
    while config is None:
        try:
            config = schema.parse(data)
        except ParameterError as error:
            # Unknown keys hide the faults between known ones, so look again without them.
            unknown = [p for p in error.problems if p.unknown_key and _remove(data, p.path)]
            if not unknown:
                problems += error.problems
                break
            for problem in map(_with_right_section, unknown):
                if ignore_unknown_keys:
                    warn(describe(problem, places))
                else:
                    problems.append(problem)
    if config and config.model.type:
        try:
            config.model.architecture(config.params.dropout)
        except ParameterError as error:
            problems += error.problems
    if faults or problems or config is None:
        raise UserError("\n".join(faults + [describe(problem, places) for problem in problems]))
    return config


def describe(problem: Problem, places: Places) -> str:
    """Puts the key's file and line first. A key that was respelled is found by its last name."""
    path = problem.path
    moved = [known for known in places if known[:1] == path[:1] and known[-1:] == path[-1:]]
    enclosing = [path[:length] for length in range(len(path) - 1, 0, -1)]
    place = next((places[known] for known in (path, *moved, *enclosing) if known in places), "")
    return f"{place}: {problem}" if place else str(problem)


def known_keys(section: str) -> Iterator[str]:
    yield from SECTIONS[section].model_fields
    yield from SECTIONS[section].aliases
    yield from (old for home, old in spellings.RENAMED if home == section)
    yield from spellings.NOT_IMPLEMENTED.get(section, ())
    yield from spellings.WITHOUT_EFFECT.get(section, ())
    if section == "params":
        yield from optim_spellings.TRANSLATED_KEYS


def _with_right_section(problem: Problem) -> Problem:
    """Says where an unknown key belongs, if another section has it."""
    key = str(problem.path[-1])
    homes = [f"under {section}" for section in SECTIONS if key in known_keys(section)]
    if key in RunConfig.model_fields:
        homes = ["at the top level, not indented"]
    if not homes:
        return problem
    return problem._replace(message=f"unknown key here; it belongs {' or '.join(homes)}")


def _remove(data: Any, path: Path) -> bool:
    """Deletes the key at `path`. Returns whether it was there."""
    with suppress(KeyError, IndexError, TypeError):
        for key in path[:-1]:
            data = data[key]
        del data[path[-1]]
        return True
    return False
